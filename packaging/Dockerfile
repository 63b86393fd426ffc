# From the repository's root: docker build --file packaging/Dockerfile --tag loopmon .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo xtask package static && cp target/package/loopmon-*-static /loopmon

FROM scratch
COPY --from=build /loopmon /usr/bin/loopmon
ENV PATH=/usr/bin
ENTRYPOINT ["loopmon"]
CMD ["agent", "--json"]
