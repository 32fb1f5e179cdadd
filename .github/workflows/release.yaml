name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  checks:
    uses: ./.github/workflows/ci.yaml

  cargo-install:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          # Cargo cannot fetch from a shallow clone.
          fetch-depth: 0
      - run: rustup default 1.95
      - run: make test-install

  dist:
    strategy:
      matrix:
        include:
          # An old system, so that the binary needs no newer glibc than 2.35.
          - {arch: x86_64, runner: ubuntu-22.04}
          - {arch: aarch64, runner: ubuntu-22.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      # jemalloc will not start on a kernel with larger pages than it was built for, and some for Arm have 64 KiB.
      AARCH64_UNKNOWN_LINUX_GNU_JEMALLOC_SYS_WITH_LG_PAGE: 16
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: azure/setup-helm@v4
        with:
          version: v4.2.0
      - run: rustup default 1.95
      - run: make dist
      - name: Run the weather job from the archive, whose version must be the tag's
        run: |
          name=weir-${GITHUB_REF_NAME#v}-linux-${{ matrix.arch }}
          tar --extract --file "dist/$name.tar.gz" --directory "$RUNNER_TEMP"
          cd "$RUNNER_TEMP/$name"
          WEIR_BIN=./weir config/demo/run.sh
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: dist

  images:
    needs: [checks, cargo-install, dist]
    strategy:
      matrix:
        include:
          - {arch: x86_64, runner: ubuntu-24.04}
          - {arch: aarch64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - name: Build and push both images for this processor
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}
          docker build --tag "$image-${{ matrix.arch }}" .
          docker build --tag "$image-python-${{ matrix.arch }}" --target python .
          docker run --rm "$image-${{ matrix.arch }}" --version
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker push --all-tags "${image%:*}"

  publish:
    needs: images
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: built
      - name: Give each image one tag for both processors
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          for tag in "$image" "$image-python"; do
            docker buildx imagetools create --tag "$tag" "$tag-x86_64" "$tag-aarch64"
          done
      - name: Publish the archives, the chart and the wheel, with the changelog's entry
        run: |
          awk -v version="${GITHUB_REF_NAME#v}" '/^## / {own = $2 == version; next} own' CHANGELOG.md >notes.md
          mkdir dist && cd dist
          cp ../built/*/*.tar.gz ../built/x86_64/*.{tgz,whl} .
          sha256sum -- weir* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file ../notes.md -- *
