# One static binary in an otherwise empty image. scripts/image builds the same without a container engine.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo rustc --locked --release --bin churnguard -- -C target-feature=+crt-static

FROM scratch
COPY --from=build /src/target/release/churnguard /churnguard
# A number, so that runAsNonRoot can check it. Any other user works too, as OpenShift requires.
USER 65532:65532
ENTRYPOINT ["/churnguard"]
CMD ["--help"]
