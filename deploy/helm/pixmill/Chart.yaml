apiVersion: v2
name: pixmill
description: Image and tensor pipelines on OpenCL devices, over gRPC
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
