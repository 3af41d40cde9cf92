# A rolling reboot as a careful administrator would write it for Ansible: close, wait until empty, reboot,
# wait for the startd, reopen. It polls once a second, and has no fixed sleeps.
#   ansible-playbook -i INVENTORY -e batch=4 reboot.yml
- hosts: execute
  gather_facts: false
  serial: "{{ batch }}"
  tasks:
    - shell: echo 'START = False' >/etc/condor/config.d/99-offline.config && condor_reconfig -startd
    - shell: test "$(condor_status -direct {{ inventory_hostname }} -af State Start | sort -u)" = "Unclaimed false"
      register: empty
      until: empty.rc == 0
      retries: 3600
      delay: 1
    - reboot: {reboot_command: /usr/sbin/reboot, connect_timeout: 1}
    - shell: condor_who -quick | grep -q 'STARTD_State = "Ready"'
      register: back
      until: back.rc == 0
      retries: 600
      delay: 1
    - shell: rm /etc/condor/config.d/99-offline.config && condor_reconfig -startd
