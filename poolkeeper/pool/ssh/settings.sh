# Reading and changing a host's HTCondor config. These travel with host.sh's functions.

# settings PATTERN SUBSYSTEM...: facts, one a line, then the settings as each kind of daemon would read them.
settings() {
  pattern=$1 && shift
  echo "clock $(date +%s)"
  condor_version 2>&1 | sed -n '1s/^/build /p; 2s/^/platform /p'
  echo "binary_time $(stat -L -c %Y "$(condor_config_val -subsystem MASTER MASTER 2>/dev/null)" 2>/dev/null)"
  condor_config_val -config 2>/dev/null | sed -n 's/^\t/source /p'
  ps -e -o comm= | sed -n 's/^condor_/process /p' | sort -u
  echo "master_pid $(pgrep -o -x condor_master)"
  for subsystem; do
    printf '\n#subsystem %s\n' "$subsystem"
    if ! condor_config_val -subsystem "$subsystem" -dump -verbose -info -expanded "$pattern" 2>&1; then
      printf '\n#broken\n'
      return
    fi
  done
}

# replace FILE TEXT COPY: whole or not at all. COPY keeps what it first held, or COPY.absent that it did not exist.
replace() {
  (umask 077 && mkdir -p "${3%/*}") || exit
  find "${3%/*}" -type f -ctime +90 -delete
  [ -e "$3" ] || [ -e "$3.absent" ] ||
    if [ -e "$1" ]; then cp -p "$1" "$3.part" && mv "$3.part" "$3"; else : >"$3.absent"; fi || exit
  [ -n "$2" ] || [ "${1##*/zy-poolkeeper-}" = "$1" ] || { rm -f "$1"; return; }
  printf '%s' "$2" | overwrite "$1" || cannot_write "$1"
}

# kept COPY: a line, and then what `replace` kept. Nothing if it never ran.
kept() {
  if [ -e "$1" ]; then echo kept && cat "$1"; elif [ -e "$1.absent" ]; then echo absent; fi
}

# put_back FILE COPY: undo `replace`, if it ever ran.
put_back() {
  if [ -e "$2" ]; then
    overwrite "$1" <"$2" && rm "$2" && echo restored
  elif [ -e "$2.absent" ]; then
    rm -f "$1" "$2.absent" && echo restored
  fi
}

# overwrite FILE: from standard input, keeping its owner, its mode and any link to it.
overwrite() {
  file=$(readlink -f "$1") && draft=$(mktemp "${file%/*}/.poolkeeper.XXXXXX") || return
  if [ -e "$file" ]; then cp -p "$file" "$draft"; else chmod 644 "$draft"; fi &&
    cat >"$draft" && sync "$draft" && mv "$draft" "$file" || { rm -f "$draft" && false; }
}

# hang_up PID...: a reconfig that needs no authorization and no open port.
hang_up() {
  for pid; do ! grep -qs '^condor_' "/proc/$pid/comm" || kill -HUP "$pid"; done
}

# keep_loaded TEXT COPY
keep_loaded() {
  (umask 077 && mkdir -p "${2%/*}") && printf '%s' "$1" >"$2" || cannot_write "$2"
}

# hang_up_with COPY FILE PID...: FILE is there only while they read, and goes even if the connection does.
hang_up_with() {
  copy=$1 file=$2 && shift 2
  [ -e "$copy" ] || { hang_up "$@"; return; }
  overwrite "$file" <"$copy" || cannot_write "$file"
  setsid sh -c 'sleep 4; rm -f "$1"' - "$file" </dev/null >/dev/null 2>&1 &
  hang_up "$@"
  wait
}
