# The checks of rules. A check may hang for good, as on a dead mount, so each runs detached, under a lock.
checks=/run/poolkeeper-checks
timed_out=137

is_booting() {
  case $(timeout 5 systemctl is-system-running 2>/dev/null) in initializing | starting | stopping) ;; *) false ;; esac
}

# start_check NAME COMMAND SECONDS: unless an earlier copy is still there.
start_check() {
  (umask 077 && mkdir -p "$checks") || cannot_write "$checks"
  file=$checks/$1
  # A daemon that the check has started may have the lock, though the check itself has ended.
  if [ -s "$file.status" ] && [ "$(cat "$file.status")" != $timed_out ]; then rm -f "$file.lock"; fi
  exec 9>>"$file.lock" || cannot_write "$file.lock"
  if flock -n 9; then
    rm -f "$file.status"
    setsid sh -c 'timeout -s KILL "$3" sh -c "$2" >"$1.output" 2>&1; echo $? >"$1.status"' \
      poolkeeper "$file" "$2" "$3" </dev/null >/dev/null 2>&1 &
  fi
  exec 9>&-
}

# report_check NAME SECONDS: its name, exit status and last words, on one line.
report_check() {
  while [ ! -s "$checks/$1.status" ] && in_time "$2"; do sleep 0.05; done
  status=$(cat "$checks/$1.status" 2>/dev/null)
  [ -n "$status" ] && [ "$status" != $timed_out ] || status=none
  printf 'check %s %s %s\n' "$1" "$status" "$(tail -c 200 "$checks/$1.output" 2>/dev/null | tr '\r\n' '  ')"
}
