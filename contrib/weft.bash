# shellcheck shell=bash
# Bash completion for weft. Commands and flags are read from its --help, so they match the installed version.

_weft() {
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} words
  local program=${COMP_WORDS[0]/#\~/$HOME}
  COMPREPLY=()
  if ((COMP_CWORD == 1)); then
    words="--help --version $("$program" --help 2>/dev/null | sed -n '/^Subcommands:/I,/^Examples:/s/^  \([a-z]\+\).*/\1/p')"
  else
    local help
    help=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null | sed '/^Examples:/,$d')
    case $previous in
      --plugin)
        compopt -o default 2>/dev/null
        return
        ;;
      --pid) words=$(cd /proc && echo [0-9]*) ;;
      --operation) words='send all-reduce all-gather reduce-scatter' ;;
      --methods) words='ring embedded aggregators collnet' ;;
      *)
        # What follows a flag that takes a value is not another flag.
        [[ $previous == --* && $help =~ \ $previous\ [A-Z] ]] && return
        words=$(grep -oE '^ +(-[a-z], *)?--[a-z-]+' <<<"$help" | grep -oE -- '--[a-z-]+')
        ;;
    esac
  fi
  local listed=${current%"${current##*,}"}
  mapfile -t COMPREPLY < <(compgen -P "$listed" -W "$words" -- "${current##*,}")
}

complete -F _weft weft
