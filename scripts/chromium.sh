#!/bin/sh
# The report's tests need Chromium or Chrome: find one, or install Debian's.
set -eu
[ -n "${CHROMIUM:-}" ] && exit 0
for name in chromium chromium-browser google-chrome; do command -v "$name" >/dev/null && exit 0; done
if ! command -v apt-get >/dev/null; then
  echo "Install Chromium or Chrome, or set CHROMIUM to its path." >&2
  exit 1
fi
sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
echo "Installing Chromium ..." >&2
$sudo apt-get update -qq
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq chromium >/dev/null
