# On a tag vX.Y.Z, publishes the image as ghcr.io/OWNER/REPOSITORY and the chart as ghcr.io/OWNER/charts/podsweep.
name: release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Compare the tag with the versions
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -Fx "version = \"$version\"" pyproject.toml
          grep -Fx "version: $version" deploy/chart/Chart.yaml
          grep -Fx "appVersion: $version" deploy/chart/Chart.yaml
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # The tests install their programs with the runner's conda, and promtool from apt's lists.
      - run: sudo apt-get update -qq
      - run: PATH=$PATH:$CONDA/condabin .ci/run

  publish:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # A registry takes no capitals.
      - name: Name the image and the chart
        run: |
          {
            echo "VERSION=${GITHUB_REF_NAME#v}"
            echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}"
            echo "CHARTS=oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
          } >> "$GITHUB_ENV"
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: azure/setup-helm@v4
      # Helm reads Docker's credentials too.
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - uses: docker/build-push-action@v6
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          tags: ${{ env.IMAGE }}:${{ env.VERSION }}
          labels: org.opencontainers.image.source=${{ github.server_url }}/${{ github.repository }}
          push: true
      # The published chart names its image, and its notes name the published chart.
      - name: Package the chart
        run: |
          sed -i -e '/^# No image is published/d' -e "s|^  repository: \"\"|  repository: $IMAGE|" deploy/chart/values.yaml
          sed -i "s|deploy/chart|$CHARTS/podsweep --version $VERSION|" deploy/chart/templates/NOTES.txt
          helm package deploy/chart
      - run: helm push "podsweep-$VERSION.tgz" "$CHARTS"
