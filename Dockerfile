# `docker build .` gives the plain image, and `--target python` the one for pipelines that run Python.

FROM node:20-bookworm-slim AS console
WORKDIR /console
COPY console .
RUN npm ci --ignore-scripts && npm run build

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
COPY --from=console /console console
# jemalloc will not start on a kernel with larger pages than it was built for, and some for Arm have 64 KiB.
ENV AARCH64_UNKNOWN_LINUX_GNU_JEMALLOC_SYS_WITH_LG_PAGE=16
RUN cargo build --workspace --locked --release && strip -o /weir target/release/weir
RUN mkdir /doc && cp LICENSE /doc && python3 packaging/notices.py >/doc/THIRD-PARTY-NOTICES

FROM python:3.11-slim-bookworm AS python
# More packages for pip, with spaces between.
ARG PACKAGES=""
RUN pip install --no-cache-dir pyarrow==27.0.0 numpy==2.4.6 pandas==3.1.2 polars==2.2.0 $PACKAGES
COPY --from=build /weir /usr/local/bin/weir
COPY --from=build /doc /usr/share/doc/weir
USER 65532:65532
ENTRYPOINT ["weir"]

FROM gcr.io/distroless/cc-debian12
COPY --from=build /weir /usr/local/bin/weir
COPY --from=build /doc /usr/share/doc/weir
USER 65532:65532
ENTRYPOINT ["weir"]
