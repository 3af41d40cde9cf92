"""The ways from a worker to its pool: the collector, the daemons' sockets, tokens, and ssh by a bastion."""


def sockets_held(lab):
    """By the processes on the admin host that call the bindings."""
    script = """
        for process in /proc/[0-9]*; do
          [ $process/ns/net -ef /proc/self/ns/net ] &&
            grep -qa poolkeeper.condor.[c]hildren $process/cmdline &&
            ls -l $process/fd | grep -c socket:
        done; true"""
    return [int(count) for count in lab.on_admin("bash", "-c", script).split()]


def test_asking_hosts_again_and_again_leaves_no_socket_open(new_lab, keeper):
    lab = new_lab(workers=1)
    k = keeper(lab)
    for _ in range(5):
        k("status")
    k("doctor")

    # Each has the one that its orders come by, and the parent's.
    assert max(sockets_held(lab)) <= 3
