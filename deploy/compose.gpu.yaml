# Moves compose.yaml's daemon to the host's NVIDIA GPUs.
services:
  pixmill:
    image: pixmill:gpu
    build:
      target: gpu
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}
