# From the repository's root: docker build --file packaging/Dockerfile --tag loopmon .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo xtask package static \
    && cp target/package/loopmon-[0-9]*-static /loopmon \
    && cp target/package/loopmon-tools-*-static /loopmon-tools

FROM scratch
COPY --from=build /loopmon /loopmon-tools /usr/bin/
ENV PATH=/usr/bin
ENTRYPOINT ["loopmon"]
CMD ["agent", "--json"]
