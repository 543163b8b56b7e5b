# From the repository's root:
#   docker build -f deploy/Dockerfile --target gpu -t pixmill:gpu .   # or cpu
ARG BASE=debian:12-slim

FROM ${BASE} AS build
WORKDIR /src
COPY dev.sh ./
RUN ./dev.sh package-deps
COPY . .
RUN ./dev.sh package && mkdir /package && tar -xzf build/pixmill-*.tar.gz -C /package --strip-components=1

# `--build-context package=DIR` takes an unpacked archive instead, and compiles nothing.
FROM scratch AS package
COPY --from=build /package/ /

FROM ${BASE} AS runtime
# Process 1 ignores the signals that it does not handle, such as Ctrl-C during --tune, hence tini.
# libheif1 reads HEIC, and the archive cannot ship it.
RUN apt-get update -qq \
 && apt-get install -y -qq --no-install-recommends tini libheif1 \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/* \
 && groupadd --gid 10001 pixmill \
 && useradd --uid 10001 --gid 10001 --no-log-init --home-dir /var/cache/pixmill --shell /usr/sbin/nologin pixmill \
 && install -d -o 10001 -g 0 -m 770 /var/cache/pixmill
COPY deploy/healthcheck.sh /usr/local/bin/pixmill-healthcheck
# Drivers write to HOME and TMPDIR, so both are the one folder that is writable.
ENV PATH=/opt/pixmill/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    HOME=/var/cache/pixmill \
    TMPDIR=/var/cache/pixmill \
    PIXMILL_CACHE_DIR=/var/cache/pixmill \
    PIXMILL_LISTEN=0.0.0.0:50051 \
    PIXMILL_METRICS_LISTEN=0.0.0.0:9464 \
    PIXMILL_PIPELINES=/opt/pixmill/share/pixmill/pipelines
LABEL org.opencontainers.image.title=pixmill \
      org.opencontainers.image.description="Image and tensor pipelines on OpenCL devices, over gRPC and HTTP"
# HTTP is off until PIXMILL_HTTP_LISTEN=0.0.0.0:8080 turns it on.
EXPOSE 50051 8080 9464
VOLUME /var/cache/pixmill
HEALTHCHECK --interval=10s --timeout=5s --start-period=5m CMD ["pixmill-healthcheck"]
ENTRYPOINT ["tini", "-s", "--", "pixmilld"]
CMD []

FROM runtime AS cpu
RUN apt-get update -qq \
 && apt-get install -y -qq --no-install-recommends pocl-opencl-icd \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/*
COPY --from=package / /opt/pixmill/
ENV PIXMILL_DEVICE=cpu \
    POCL_CACHE_DIR=/var/cache/pixmill/pocl
USER 10001:10001

FROM runtime AS gpu
# NVIDIA's container toolkit mounts the driver's libraries, but does not tell OpenCL of them.
RUN mkdir -p /etc/OpenCL/vendors && echo libnvidia-opencl.so.1 >/etc/OpenCL/vendors/nvidia.icd
COPY --from=package / /opt/pixmill/
# Some Kubernetes device plugins mount the driver in /usr/local/nvidia instead.
ENV PIXMILL_DEVICE=gpu \
    NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 10001:10001
