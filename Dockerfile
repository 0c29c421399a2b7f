# docker build -t REGISTRY/sandbox-controller:0.2.0 .
FROM python:3.13-slim AS build
COPY . /source
RUN python -m venv /opt/controller && /opt/controller/bin/pip install --no-cache-dir "/source[tracing,webhooks]"

FROM python:3.13-slim
COPY --from=build /opt/controller /opt/controller
# So that `kubectl exec` finds the command, for its subcommand `why`.
ENV PATH=/opt/controller/bin:$PATH
# Without these, glibc keeps the memory of large responses after it is freed, and does so for each thread.
ENV MALLOC_ARENA_MAX=1 MALLOC_MMAP_THRESHOLD_=131072
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/opt/controller/bin/sandbox-controller"]
