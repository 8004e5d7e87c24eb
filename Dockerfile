# The runner's image, for "paddock launch --kubernetes". See docs/kubernetes.md.
ARG BUILD_IMAGE=golang:1.26
ARG BASE_IMAGE=debian:13-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
# The release's binary has the built-in plugins ready made, so the image needs no Go.
ARG VERSION=devel
RUN go run ./internal/cmd/dist -version "${VERSION}" -platforms "linux/$(go env GOARCH)" -out /dist \
    && tar -xzf /dist/*.tar.gz -C /dist --strip-components=1

FROM ${BASE_IMAGE}
# Git fetches benchmarks, and kubectl makes pods.
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates git kubectl \
    && rm -rf /var/lib/apt/lists
COPY --from=build /dist/paddock /usr/local/bin/
COPY --from=build /dist/LICENSE /usr/share/doc/paddock/
USER 65532:65532
ENV HOME=/tmp
WORKDIR /tmp
ENTRYPOINT ["paddock"]
