#!/bin/sh
# Install the built wheel, or with "git" this checkout's last commit, in an empty environment, and run the main job there.
set -eu
checkout=$(pwd)
uv=$(command -v uv || echo "$checkout/.tools/bin/uv")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

if [ "${1:-wheel}" = git ]; then
  package="git+file://$checkout"
else
  "$uv" build --quiet --python .venv/bin/python --out-dir "$work/dist"
  package=$(ls "$work"/dist/*.whl)
fi
cd "$work"
"$uv" venv --quiet --python "$checkout/.venv/bin/python" env
"$uv" pip install --quiet --python env --constraints "$checkout/constraints.txt" "$package"
# Bytecode is kept, as it is for users, so that only the first command pays for it.
unset PYTHONDONTWRITEBYTECODE

env/bin/bayeslogit demo -o demo.html >/dev/null
printf 'dose;site;cured\n' >own.csv
for i in 1 2 3 4 5 6 7 8 9 10 11 12; do
  printf '%s,5;north;%s\n%s,0;south;%s\n' "$i" $((i % 3 > 0)) "$i" $((i % 4 == 0)) >>own.csv
done
env/bin/bayeslogit fit own.csv "cured ~ dose + site" -o own.html --save own.nc >/dev/null
env/bin/bayeslogit predict own.nc own.csv -o scored.csv
grep -q "Odds ratios" demo.html own.html
[ "$(wc -l <scored.csv)" -eq 25 ]
ls env/lib/python*/site-packages/bayeslogit/py.typed >/dev/null
echo "The installed package works."
