# The restamp command, statically linked. On Linux, `make publish` makes such an image without Docker.
FROM rust:1.95-alpine AS build
RUN apk add --no-cache musl-dev
WORKDIR /src
COPY . .
RUN cargo build --locked --release --package restamp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/target/release/restamp /restamp
USER 65532:65532
ENTRYPOINT ["/restamp"]
