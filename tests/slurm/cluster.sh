#!/usr/bin/env bash
# cluster.sh COMMAND...: runs it on the head of a Slurm cluster of two nodes, and ends the cluster.
# Each node has a network namespace and a name of its own. Nothing outside can reach them, so Slurm
# needs no authentication. It takes root, and Debian's slurmctld, slurmd, slurm-client and iproute2.
set -euo pipefail
if [[ -z ${DUHEM_CLUSTER:-} ]]; then
    folder=$(mktemp -d)
    trap 'rm -rf "$folder"' EXIT
    DUHEM_CLUSTER=$folder unshare --net --uts --pid --fork --kill-child --mount-proc "$0" "$@"
    exit
fi

folder=$DUHEM_CLUSTER
export SLURM_CONF=$folder/slurm.conf
printf '127.0.0.1 localhost\n10.0.0.10 head\n10.0.0.1 node1\n10.0.0.2 node2\n' >"$folder/hosts"
mount --bind "$folder/hosts" /etc/hosts
mount -t tmpfs none /run
hostname head
ip link set lo up
ip link add switch type bridge
ip address add 10.0.0.10/24 dev switch
ip link set switch up

cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=head
SlurmUser=root
AuthType=auth/none
CredType=cred/none
AuthInfo=cred_expire=5
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
StateSaveLocation=$folder
SlurmdSpoolDir=$folder/%n
SlurmctldPidFile=$folder/head.pid
SlurmdPidFile=$folder/%n.pid
SlurmctldLogFile=$folder/head.log
SlurmdLogFile=$folder/%n.log
NodeName=node[1-2] CPUs=2 RealMemory=8000
PartitionName=all Nodes=ALL Default=YES
CONF
slurmctld
for n in 1 2; do
    ip netns add "node$n"
    ip link add "port$n" type veth peer name eth0 netns "node$n"
    ip link set "port$n" master switch up
    ip -n "node$n" address add "10.0.0.$n/24" dev eth0
    ip -n "node$n" link set eth0 up
    ip -n "node$n" link set lo up
    mkdir "$folder/node$n"
    nsenter --net="/run/netns/node$n" unshare --uts sh -c "hostname node$n && slurmd"
done
for _ in {1..60}; do
    [[ $(sinfo --noheader --format '%D %T') == "2 idle" ]] && break
    sleep 0.5
done
"$@" || { status=$?; tail -n 20 "$folder"/*.log; exit $status; }
