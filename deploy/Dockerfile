# From the root of the checkout:  docker build -f deploy/Dockerfile -t roclake:0.1.0 .
# The Prefect server, the Dask scheduler and the workers run this image too, so versions agree.
FROM python:3.11-slim-bookworm AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY pipeline pipeline
COPY flows flows
# hadolint ignore=DL3013
RUN python -m venv /opt/roclake \
    && /opt/roclake/bin/pip install --no-cache-dir --constraint constraints.txt ".[s3]"

FROM python:3.11-slim-bookworm
# Debian's default llvm-objdump is too old for the MI300 and MI350. Debian keeps only the newest
# patch of a release, so the version cannot be pinned further.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends llvm-22 tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --no-log-init --uid 10001 --user-group --no-create-home --home-dir /tmp roclake \
    && install -d -o roclake -g roclake /data
COPY --from=build /opt/roclake /opt/roclake
# Only /tmp and /data are written to, so the rest can be mounted read-only.
ENV PATH=/opt/roclake/bin:$PATH \
    HOME=/tmp \
    PREFECT_HOME=/tmp/prefect \
    PREFECT_SERVER_UI_STATIC_DIRECTORY=/tmp/prefect-ui \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    DO_NOT_TRACK=1 \
    NUMBA_CACHE_DIR=/tmp/numba
USER 10001:10001
WORKDIR /data
ENTRYPOINT ["tini", "--"]
CMD ["roclake", "--help"]
