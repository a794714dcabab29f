#!/usr/bin/env bats
# kwctl run on each case in kwctl/, with recorded host interactions and no cluster.

setup() {
  KWCTL="${KWCTL:-kwctl}"
  command -v "$KWCTL" >/dev/null || skip "kwctl is not on PATH; make test replays this through the test host"
  cd "$BATS_TEST_DIRNAME/.." || return
  # Without a trust root of its own, kwctl would fetch Sigstore's.
  echo '{}' >"$BATS_TEST_TMPDIR/trust.json"
}

run_case() {
  local folder="e2e-tests/kwctl/$1"
  KUBECONFIG=/dev/null "$KWCTL" run --allow-context-aware \
    --sigstore-trust-config "$BATS_TEST_TMPDIR/trust.json" \
    --request-path "$folder/request.json" \
    --settings-path "${2:-$folder/settings.json}" \
    --replay-host-capabilities-interactions "$folder/session.yml" \
    annotated-policy.wasm
}

assert_case() {
  run_case "$1" >"$BATS_TEST_TMPDIR/response.json"
  local decode='{allowed, message: .status.message, warnings, patch: (.patch | if . then @base64d | fromjson else . end)}'
  diff <(jq --sort-keys . "e2e-tests/kwctl/$1/expected.json") <(jq --sort-keys "$decode" "$BATS_TEST_TMPDIR/response.json")
}

@test "a new workload is stamped" {
  assert_case create
}

@test "a changed ConfigMap changes its stamp" {
  assert_case changed
}

@test "unchanged sources give no patch" {
  assert_case unchanged
}

@test "an untracked workload causes no look-up" {
  assert_case untracked
}

@test "a Reloader pattern lists names and reads its match" {
  assert_case reloader-pattern
}

@test "a missing source is refused under onMissingSource: reject" {
  assert_case missing-source
}

@test "a wrong setting is refused by name" {
  echo '{"stamp": "label"}' >"$BATS_TEST_TMPDIR/settings.json"
  run run_case untracked "$BATS_TEST_TMPDIR/settings.json"
  [[ "$status" -ne 0 && "$output" == *"setting stamp: unknown value"* ]]
}
