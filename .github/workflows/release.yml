# Needs the repository variable OCI_URL. A registry other than GitHub's own also needs the secrets
# REGISTRY_USER and REGISTRY_PASSWORD.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yml

  release:
    needs: test
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: write
      id-token: write
      packages: write
    env:
      OCI_URL: ${{ vars.OCI_URL }}
      TAG: ${{ github.ref_name }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - name: Check the address and the tag
        run: |
          : "${OCI_URL:?set the repository variable OCI_URL}"
          grep -Fx "version = \"${TAG#v}\"" Cargo.toml
      - name: Choose the Rust version
        run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - uses: kubewarden/github-actions/kwctl-installer@143b9e4b11ddc47370482267383586e6f1bc7efe # v7.0.1
      - uses: kubewarden/github-actions/syft-installer@143b9e4b11ddc47370482267383586e6f1bc7efe # v7.0.1
      - uses: sigstore/cosign-installer@6f9f17788090df1f26f669e9d70d6ae9567deba6 # v4.1.2
      - name: Log in to the registry
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER || github.actor }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: docker login "${OCI_URL%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
      - name: Push the policy, the command's image and the chart
        run: |
          sudo apt-get update && sudo apt-get install --yes gcc-aarch64-linux-gnu
          make publish artifacthub-pkg.yml ARCHITECTURES="amd64 arm64"
      # Kubewarden verifies signatures in the older format.
      - name: Sign the policy and the image without a key, and attest the SBOM
        run: |
          syft scan file:Cargo.lock --source-name restamp --source-version "$TAG" --output spdx-json=sbom.spdx.json
          for repository in "$OCI_URL" "$OCI_URL-cli"; do
            digest="$(docker buildx imagetools inspect --raw "$repository:$TAG" | sha256sum)"
            cosign sign --yes --new-bundle-format=false --use-signing-config=false "$repository@sha256:${digest%% *}"
            cosign attest --yes --type spdxjson --predicate sbom.spdx.json "$repository@sha256:${digest%% *}"
          done
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$TAG" --generate-notes annotated-policy.wasm artifacthub-pkg.yml sbom.spdx.json target/restamp-*.tgz
