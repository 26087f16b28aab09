// What --help says of each command, besides its options.
#pragma once

namespace weft::cli {

struct CommandHelp {
  const char* name;
  const char* summary;
  const char* examples;
};

inline constexpr const char* kProgramExamples = R"(Examples:
  weft doctor          would the plugin work here, and on which NICs?
  weft bench           measure the plugin between two local ranks
  weft stats --watch   what are the jobs on this host doing?
  weft help bench      the options of that command)";

inline constexpr CommandHelp kDoctorHelp{"doctor", "Show what the plugin would do here, and what will hurt",
                                         R"(Examples:
  weft doctor
  srun -N 1 weft doctor --json | jq .problems

Warnings exit with 0, and a plugin that could not start with 1.)"};

inline constexpr CommandHelp kBenchHelp{"bench", "Measure latency and bandwidth, and check the data", R"(Examples:
  weft bench                                           two ranks on this host
  weft bench --sizes 8,1M --time 1 --json              chosen sizes, for a script
  weft bench --plugin /opt/other/libnccl-net.so        Weft against another plugin
  weft bench --operation all-reduce --ranks 4          CollNet in both modes against a ring
  srun -N 2 weft bench                                 across hosts, under a launcher
  mpirun -H a,b weft bench
  torchrun --nnodes 2 ... --no-python weft bench
  weft bench --rank 0 --ranks 2 --coordinator a:7400   by hand: this on host a,
  weft bench --rank 1 --ranks 2 --coordinator a:7400   and this on host b)"};

inline constexpr CommandHelp kCheckHelp{"check", "Find the bad NICs and hosts before a job", R"(Examples:
  srun -N 64 --ntasks-per-node 1 weft check            before a big job
  mpirun -H a,b,c,d weft check --expect-nics 8 --min-gbit 350 --json
  weft check --rank 0 --ranks 2 --coordinator a:7400   by hand: this on host a,
  weft check --rank 1 --ranks 2 --coordinator a:7400   and this on host b

Start one rank per host. Rank 0 prints the table. It exits with 3 if a job would only be slower, and with 1
if a job would fail.)"};

inline constexpr CommandHelp kStatsHelp{"stats", "Show the jobs and aggregators on this host, per peer and rail",
                                        R"(Examples:
  weft stats                                           rates over one second, and the counters
  weft stats --watch                                   a live view
  weft stats --json | jq '.processes[].devices[].peers[].rails[] | select(.state != "up")'
  weft stats --listen                                  serve Prometheus on loopback
  srun --jobid 4711 --overlap --ntasks-per-node 1 weft stats --job
  weft stats --job node*.json                          the same verdict, from each host's --json

It shows your own processes; root sees those of all users.)"};

inline constexpr CommandHelp kSettingsHelp{"settings", "List every setting with its value, source, default and meaning",
                                           R"(Examples:
  weft settings
  weft settings --json | jq '.settings[] | select(.source != "default")')"};

inline constexpr CommandHelp kAggregatorHelp{"aggregator", "Reduce for the ranks of any number of jobs", R"(Examples:
  weft aggregator --listen 127.0.0.1:0                 on loopback, at a free port
  WEFT_TOKEN_FILE=/etc/weft/token weft aggregator --listen 0.0.0.0:7500 --memory 8G
  weft aggregator --probe cpu1:7500,cpu2:7500          would they admit a rank with this token?

Ranks use it with NCCL_COLLNET_ENABLE=1, WEFT_AGGREGATORS=HOST:PORT,... and the same token.
Without WEFT_TOKEN or WEFT_TOKEN_FILE it listens only on loopback. SIGHUP reads the token file again.
SIGTERM or SIGINT stops it, once its jobs have moved to other reducers.)"};

}  // namespace weft::cli
