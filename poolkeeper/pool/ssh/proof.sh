# Test jobs, on an access point. These travel with host.sh's functions.
# Each job has a folder that belongs to its owner, and all work in there is done as that user.
base=/var/lib/poolkeeper-test-jobs

# as_owner USER FUNCTION ARGUMENT...: `functions` is the text of this file.
as_owner() {
  owner=$1 && shift
  (cd / && runuser -u "$owner" -- sh -c "$functions"'
    "$@"' poolkeeper "$@" 2>&1)
}

# make_folders USER NAME...: it also clears away what a crash left more than two days ago.
make_folders() {
  owner=$1 && shift
  id -u "$owner" >/dev/null 2>&1 || { echo "refused it has no account $owner" && exit; }
  install -d -m 755 "$base" || cannot_write "$base"
  find "$base" -mindepth 1 -maxdepth 1 -mtime +1 -exec rm -rf {} +
  for name; do
    [ -d "$base/$name" ] || install -d -m 700 -o "$owner" "$base/$name" || cannot_write "$base/$name"
  done
}

# unpack TEXT: a tar file in base64, into the current folder.
unpack() { printf %s "$1" | base64 -d | tar -xzm --no-same-owner; }

# submit NAME HOST...: one submission of the jobs that have had none yet. Their files come on standard input.
submit() {
  files=$(cat) items=
  while [ $# -gt 0 ]; do
    cd "$base/$1" || return
    [ -s poolkeeper.log ] || { unpack "$files" && items="$items$base/$1 $2
" && last=$1; }
    shift 2
  done
  [ -n "$items" ] || return 0
  cd "$base/$last" && printf 'queue poolkeeper_folder, poolkeeper_host from (\n%s)\n' "$items" >>poolkeeper.sub
  said=$(condor_submit poolkeeper.sub 2>&1) || echo "refused" $said
}

# draft: the job's ad, from a submission that is not made. Its files come on standard input.
draft() {
  folder=$(mktemp -d) && trap 'rm -rf "$folder"' EXIT && cd "$folder" && unpack "$(cat)" || return
  printf 'queue poolkeeper_folder, poolkeeper_host from (\n%s any\n)\n' "$folder" >>poolkeeper.sub
  said=$(condor_submit -dry-run poolkeeper.ad poolkeeper.sub 2>&1) || { echo "refused" $said && return; }
  said=$(condor_ping -type schedd WRITE 2>&1)
  case $said in *succeeded*) ;; *) echo "refused its schedd does not let $(id -un) submit:" $said && return ;; esac
  echo "uid_domain $(condor_config_val UID_DOMAIN)"
  for name in $(condor_config_val -subsystem SCHEDD SUBMIT_REQUIREMENT_NAMES 2>/dev/null | tr , ' '); do
    [ "$(condor_config_val -subsystem SCHEDD "SUBMIT_REQUIREMENT_${name}_IS_WARNING" 2>/dev/null | tr A-Z a-z)" = true ] ||
      echo "requirement $name" "$(condor_config_val -subsystem SCHEDD "SUBMIT_REQUIREMENT_$name" | tr '\n' ' ')"
  done
  echo
  cat poolkeeper.ad
}

# follow NAME...: what each job has left in its folder. Every line starts with what it is.
follow() {
  for name; do
    cd "$base/$name" 2>/dev/null || continue
    echo "job $name"
    # The log comes first: once it says that the job has ended, the job's files are back.
    tail -n 200 poolkeeper.log 2>/dev/null | sed 's/^/log /' && echo
    ! cmp -s poolkeeper.in poolkeeper.out || echo echoed
    tail -c 300 poolkeeper.err 2>/dev/null | tr '\n' ' ' | sed 's/^/stderr /' && echo
  done
}

# matches NAME: how often the negotiator has found its host for the job.
matches() { condor_q -constraint "Iwd == \"$base/$1\"" -af NumJobMatches | grep -x '[0-9]*' || true; }

# withdraw NAME...: take the jobs out of the queue, if they are still there.
withdraw() {
  condor_rm -constraint "stringListMember(Iwd, \"$(for name; do printf '%s,' "$base/$name"; done)\")" >/dev/null
  true
}

remove_folders() { for name; do rm -rf "${base:?}/$name"; done; }
