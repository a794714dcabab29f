#!/usr/bin/env bats
# `make publish` to a registry on loopback, and what a cluster would then pull.

bats_require_minimum_version 1.5.0

# Without the flags of a make that runs these tests.
publish() {
  env -u MAKEFLAGS -u MAKELEVEL make publish PROFILE=dev PLAIN_HTTP=1 "$@"
}

setup_file() {
  cd "$BATS_TEST_DIRNAME/.." || return
  export DOCKER_CONFIG="$BATS_FILE_TMPDIR" HELM_CONFIG_HOME="$BATS_FILE_TMPDIR" HELM_CACHE_HOME="$BATS_FILE_TMPDIR"
  crane registry serve --address 127.0.0.1:0 >"$BATS_FILE_TMPDIR/registry.log" 2>&1 3>&- &
  export REGISTRY_PID=$!
  local port
  until port="$(grep -oE 'port [0-9]+' "$BATS_FILE_TMPDIR/registry.log")"; do
    kill -0 "$REGISTRY_PID" && sleep 0.1 || return
  done
  export ADDRESS="127.0.0.1:${port#port }/team/restamp"
  publish "OCI_URL=$ADDRESS:trial" >"$BATS_FILE_TMPDIR/output"
  helm template restamp "oci://$ADDRESS-chart/restamp" --plain-http >"$BATS_FILE_TMPDIR/objects.yaml"
}

teardown_file() {
  kill "$REGISTRY_PID"
}

@test "the pulled chart names the pushed module and image" {
  helm template restamp "oci://$ADDRESS-chart/restamp" --plain-http --set mode=kubewarden | grep -F "module: \"registry://$ADDRESS:trial\""
  grep -F 'module: file:///module/policy.wasm' "$BATS_FILE_TMPDIR/objects.yaml"
  grep -F "image: \"$ADDRESS-cli:trial\"" "$BATS_FILE_TMPDIR/objects.yaml"
  grep -F "helm install restamp oci://$ADDRESS-chart/restamp " "$BATS_FILE_TMPDIR/output"
}

@test "the pulled module is the compiled one with its metadata, in the layer that Kubewarden asks for" {
  local layer pulled="$BATS_TEST_TMPDIR/module.wasm"
  layer="$(crane manifest "$ADDRESS:trial" | jq -er '.layers[0] | select(.mediaType == "application/vnd.wasm.content.layer.v1+wasm").digest')"
  crane blob "$ADDRESS@$layer" >"$pulled"
  cmp --bytes="$(wc -c <policy.wasm)" policy.wasm "$pulled"
  tail -c +"$(wc -c <policy.wasm)" "$pulled" | LC_ALL=C tr -cd '[:print:]' | sed -n 's/^.*io\.kubewarden\.metadata{/{/p' >"$pulled.json"
  test -s "$pulled.json"
  jq -e --arg address "$ADDRESS" '.protocolVersion == "v1" and .mutating and .annotations["io.kubewarden.policy.ociUrl"] == $address' "$pulled.json"
}

@test "the binary out of the pulled image runs, and needs nothing that the image lacks" {
  local platform root="$BATS_TEST_TMPDIR"
  platform="linux/$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')"
  crane config --platform "$platform" "$ADDRESS-cli:trial" | jq -e '.config | .Entrypoint == ["/restamp"] and .User == "65532:65532"'
  crane export --platform "$platform" "$ADDRESS-cli:trial" - | tar --extract --directory="$root"
  "$root/restamp" render --secret-digest plain <examples/app.yaml | grep -F 'checksum/configmap-app-config'
  run ldd "$root/restamp"
  [[ "$output" =~ "statically linked"|"not a dynamic executable" ]]
  cmp annotated-policy.wasm "$root/policy.wasm"
  grep -qF 'BEGIN CERTIFICATE' "$root/etc/ssl/certs/ca-certificates.crt"
}

@test "with two architectures, each pulls its own binary" {
  local architecture
  for architecture in amd64 arm64; do
    install -D <(echo "$architecture") "$BATS_TEST_TMPDIR/$architecture/restamp"
  done
  REPOSITORY="$ADDRESS" TAG=both PLAIN_HTTP=1 CA_BUNDLE=/dev/null \
    scripts/publish annotated-policy.wasm "target/restamp-$(sed -n 's/^version: //p' charts/restamp/Chart.yaml).tgz" "$BATS_TEST_TMPDIR"/{amd64,arm64}/restamp
  for architecture in amd64 arm64; do
    [[ "$(crane export --platform "linux/$architecture" "$ADDRESS-cli:both" - | tar --extract --to-stdout restamp)" == "$architecture" ]]
  done
}

@test "an address that is none is refused before anything is built" {
  for address in registry.example.com/restamp restamp team/restamp "$ADDRESS/" "https://$ADDRESS" "$ADDRESS/Upper"; do
    run ! publish "OCI_URL=$address"
    [[ "$output" == "error: set OCI_URL to your own"* ]]
  done
}
