// What --help shows below the options.
#pragma once

namespace weft::cli {

inline constexpr const char* kProgramExamples = R"(Examples:
  weft bench           measure the plugin between two local ranks
  weft bench --help    the options of that command)";

inline constexpr const char* kBenchExamples = R"(Examples:
  weft bench                                           two local ranks on loopback
  weft bench --sizes 8,1M --time 1 --json              chosen sizes, for a script
  weft bench --plugin /opt/other/libnccl-net.so        Weft against another plugin
  weft bench --operation all-reduce --ranks 4          CollNet in both modes against a ring
  srun -N 2 weft bench                                 across hosts, under a launcher
  mpirun -H a,b weft bench
  torchrun --nnodes 2 ... --no-python weft bench
  weft bench --rank 0 --ranks 2 --coordinator a:7400   by hand: this on host a,
  weft bench --rank 1 --ranks 2 --coordinator a:7400   and this on host b)";

inline constexpr const char* kAggregatorExamples = R"(Examples:
  weft aggregator --listen 127.0.0.1:0                 on loopback, at a free port
  WEFT_TOKEN_FILE=/etc/weft/token weft aggregator --listen 0.0.0.0:7500 --memory 8G

Ranks use it with NCCL_COLLNET_ENABLE=1, WEFT_AGGREGATORS=HOST:PORT,... and the same token.
Without WEFT_TOKEN or WEFT_TOKEN_FILE it listens only on loopback. SIGTERM or SIGINT stops it.)";

}  // namespace weft::cli
