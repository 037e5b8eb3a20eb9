#!/bin/sh
# Make a virtual environment with the package and any dependency groups:  environment.sh FOLDER [GROUP ...]
set -eu
folder=$1
shift

uv=$(command -v uv || true)
if [ -z "$uv" ]; then
  uv=.tools/bin/uv
  [ -x "$uv" ] || python3 -m pip install --quiet --disable-pip-version-check --target .tools uv 2>/dev/null ||
    { python3 -m venv .tools && .tools/bin/python -m pip install --quiet uv; }
fi

if [ ! -x "$folder/bin/python" ]; then
  # uv overlooks pyenv's versions. Where there is no suitable Python at all, it downloads one.
  python=3.12
  for candidate in python3 python3.12 python3.13 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.1[2-9]*/bin/python; do
    if found=$("$candidate" -c 'import sys; assert sys.version_info >= (3, 12); print(sys.executable)' 2>/dev/null); then
      python=$found
      break
    fi
  done
  "$uv" venv --quiet --python "$python" "$folder"
fi

groups=
for group in "$@"; do groups="$groups --group $group"; done
echo "Installing into $folder ..." >&2
# shellcheck disable=SC2086
"$uv" pip install --quiet --python "$folder" --compile-bytecode --constraints constraints.txt --editable . $groups
