# Any image with `python` 3.11 or later, its venv module, and glibc.
ARG BASE_IMAGE=python:3.11-slim

FROM ${BASE_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN python -m venv /opt/breakeven
COPY requirements.txt /source/
RUN /opt/breakeven/bin/pip install --only-binary :all: --requirement /source/requirements.txt
COPY . /source
RUN /opt/breakeven/bin/pip install --no-deps /source \
    && /opt/breakeven/bin/pip uninstall --yes pip setuptools

FROM ${BASE_IMAGE}
COPY --from=build /opt/breakeven /opt/breakeven
# numba uses a cache only where it can write, so the kernels go on the volume, not beside the sources.
ENV PATH=/opt/breakeven/bin:$PATH \
    BREAKEVEN_HOST=0.0.0.0 \
    BREAKEVEN_PORT=8000 \
    BREAKEVEN_DATA_DIR=/data \
    NUMBA_CACHE_DIR=/data/kernels
RUN echo 'breakeven:x:10001:10001::/data:/usr/sbin/nologin' >> /etc/passwd \
    && echo 'breakeven:x:10001:' >> /etc/group \
    && install -d -m 700 -o 10001 -g 10001 /data
# By number, so that an orchestrator can tell that it is not root.
USER 10001:10001
WORKDIR /data
# A new volume starts as a copy of this folder. On another kind of processor, the first start compiles again.
RUN python -c "from breakeven.scoring.pipeline import warm_up; warm_up()"
VOLUME /data
EXPOSE 8000
# http.client, as urllib would send the probe through any proxy that is set.
HEALTHCHECK --interval=10s --timeout=5s --start-period=90s \
    CMD ["python", "-c", "import http.client, os, sys; probe = http.client.HTTPConnection('127.0.0.1', int(os.environ['BREAKEVEN_PORT'])); probe.request('GET', '/readyz'); sys.exit(probe.getresponse().status != 200)"]
ENTRYPOINT ["breakeven"]
CMD ["serve"]
