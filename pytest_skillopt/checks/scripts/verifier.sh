# Sourced before a Harbor task's test.sh. The reader has made sure that what the script installs is already here.
apt() { :; }
apt-get() { :; }
pip() { :; }
pip3() { :; }
curl() { case "$*" in *astral.sh*) ;; *) command curl "$@" ;; esac; }
source() { if [ -f "$1" ]; then builtin source "$@"; fi; }

# The report that --ctrf writes is for Harbor's viewer.
pytest() {
  local kept=()
  while [ $# -gt 0 ]; do
    case "$1" in --ctrf) shift ;; --ctrf=*) ;; *) kept+=("$1") ;; esac
    shift
  done
  PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 command python -m pytest -p no:cacheprovider "${kept[@]}"
}

python() {
  case "${1-} ${2-}" in
    "-m pip" | "-m venv") ;;
    "-m pytest") shift 2; pytest "$@" ;;
    *) command python "$@" ;;
  esac
}
python3() { python "$@"; }

uvx() {
  while [ $# -gt 0 ]; do
    case "$1" in pytest | python | python3) "$@"; return ;; --with | -w | --python | -p | --from) shift ;; esac
    shift
  done
  return 127
}
uv() { if [ "${1-}" = run ]; then uvx "$@"; fi; }
