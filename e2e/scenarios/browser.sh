# shellcheck shell=bash
# Headless Chromium, through ChromeDriver. Source it after shell.sh. `notes` comes from there.
# shellcheck disable=SC2154

local_curl() { curl --silent --show-error --noproxy '*' --max-time 120 "$@"; }

open_browser() {
  local flags='"--headless", "--disable-gpu", "--window-size=1400,1200", "--no-proxy-server", "--disable-quic",
    "--disable-background-networking", "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"'
  [[ $EUID != 0 ]] || flags+=', "--no-sandbox"'
  chromedriver --port=0 >"$notes/chromedriver" &
  driver=http://127.0.0.1:$(eventually '?*' sed -n 's/.*successfully on port \([0-9]*\).*/\1/p' "$notes/chromedriver")
  # Chromium outlives a driver that is merely killed.
  trap 'close_browser; kill $(jobs -p) 2>/dev/null || true' EXIT
  session=$(local_curl --fail-with-body "$driver/session" --data "{\"capabilities\": {\"alwaysMatch\":
    {\"goog:chromeOptions\": {\"args\": [$flags]}, \"goog:loggingPrefs\": {\"browser\": \"SEVERE\"}}}}")
  session=$driver/session/$(sed -n 's/.*"sessionId":"\([^"]*\)".*/\1/p' <<<"$session")
}

close_browser() { local_curl "$driver/shutdown" >/dev/null 2>&1 || true; }

# webdriver COMMAND JSON: prints the answer's value, as JSON.
webdriver() { local_curl --fail-with-body "$session/$1" --data "$2" | sed 's/^{"value":\(.*\)}$/\1/'; }

visit() { webdriver url "{\"url\": \"$1\"}" >/dev/null; }

# evaluate EXPRESSION: JavaScript without double quotes or backslashes.
evaluate() { webdriver execute/sync "{\"script\": \"return $1\", \"args\": []}"; }

text_of() { evaluate "document.querySelector('$1').innerText"; }

click() {
  local found
  found=$(webdriver element "{\"using\": \"css selector\", \"value\": \"$1\"}" | cut -d '"' -f 4)
  webdriver "element/$found/click" '{}' >/dev/null
}

browser_errors() { webdriver se/log '{"type": "browser"}'; }
