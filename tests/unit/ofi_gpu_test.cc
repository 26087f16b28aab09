// The variables that Weft sets for NICs that this host lacks.
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>

#include "base/environment.h"
#include "ofi/defaults.h"
#include "ofi/gpu_memory.h"
#include "ofi/verbs_order.h"
#include "unit/ofi_support.h"

namespace weft::test {
namespace {

std::string valueOf(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "unset";
}

ofi::ProviderInfo verbsWithGpuMemory(size_t nics) {
  ofi::ProviderInfo verbs{take(ofi::Library::load()), {}, {}, {}};
  const std::shared_ptr<fi_info> info = verbs.library->copy(nullptr);
  info->caps = ofi::kGpuCaps;
  info->fabric_attr->prov_name = strdup("verbs");
  while (verbs.nics.size() < nics) verbs.nics.emplace_back().info = info;
  return verbs;
}

TEST_CASE("on verbs, LL and LL128 reach GPU memory only as far as every NIC promises the order") {
  using ofi::WriteOrder;
  const WriteOrder weakest = GENERATE(WriteOrder::None, WriteOrder::Words, WriteOrder::Bytes128);
  const size_t weakNic = GENERATE(0U, 1U);
  ofi::ProviderInfo verbs = verbsWithGpuMemory(2);
  ofi::Hints hints;
  hints.gpuVendor = fabric::GpuVendor::Nvidia;
  ofi::probeGpuMemory(verbs, hints);
  const Result<void> learnt = ofi::learnOrder(verbs, [&](const ofi::NicInfo& nic) -> Result<WriteOrder> {
    return &nic == &verbs.nics[weakNic] ? weakest : WriteOrder::Bytes128;
  });
  CHECK(verbs.traits.tearsWordsOnGpus == (weakest == WriteOrder::None));
  CHECK(verbs.traits.landsInOrder128 == (weakest == WriteOrder::Bytes128));
  CHECK(learnt.has_value() == verbs.traits.landsInOrder128);
}

TEST_CASE("ConnectX is kept from copying small reads into GPU memory with the CPU") {
  constexpr const char* kVariable = "MLX5_SCATTER_TO_CQE";
  const auto [given, bulkCaps, left, takesGpuMemory] = GENERATE(table<const char*, ofi::BulkCaps, const char*, bool>({
      {nullptr, ofi::BulkCaps::WritesOrTags, "unset", true},
      {"1", ofi::BulkCaps::Writes, "1", true},
      {nullptr, ofi::BulkCaps::Tags, "0", true},
      {"", ofi::BulkCaps::Tags, "0", true},
      {"0", ofi::BulkCaps::Tags, "0", true},
      {"1", ofi::BulkCaps::Tags, "1", false},
      {"0 ", ofi::BulkCaps::Tags, "0 ", false},  // rdma-core takes that for on
  }));
  ofi::ProviderInfo verbs = verbsWithGpuMemory(1);
  ofi::Hints hints;
  hints.bulkCaps = bulkCaps;
  hints.gpuVendor = fabric::GpuVendor::Nvidia;

  base::setVariable(kVariable, given != nullptr ? std::optional<std::string_view>(given) : std::nullopt);
  ofi::probeGpuMemory(verbs, hints);
  CHECK(valueOf(kVariable) == left);
  CHECK(verbs.traits.takesGpuMemory == takesGpuMemory);
  if (!takesGpuMemory) CHECK_THAT(verbs.gpuObstacle, Catch::Contains(kVariable));
  base::setVariable(kVariable, std::nullopt);
}

TEST_CASE("only a host with Slingshot gets its defaults, and a monitor only if that can start") {
  std::string root = std::filesystem::temp_directory_path() / "weft-cxi-XXXXXX";
  REQUIRE(mkdtemp(root.data()) != nullptr);
  const auto suggestedOn = [&](uint32_t version) {
    ofi::EnvironmentDefaults defaults;
    ofi::suggestForCxi(defaults, version, root + "/cxi");
    return valueOf("FI_CXI_RX_MATCH_MODE") + " " + valueOf("FI_MR_CACHE_MONITOR");
  };
  const auto expectedWith = [](int flags) {
    const auto descriptor = static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | flags));
    return descriptor >= 0 && close(descriptor) == 0 ? "hybrid userfaultfd" : "hybrid unset";
  };
  CHECK(suggestedOn(FI_VERSION(2, 3)) == "unset unset");
  std::filesystem::create_directories(root + "/cxi");
  CHECK(suggestedOn(FI_VERSION(1, 22)) == expectedWith(0));
  CHECK(suggestedOn(FI_VERSION(2, 3)) == expectedWith(/*UFFD_USER_MODE_ONLY*/ 1));

  base::setVariable("FI_CXI_RX_MATCH_MODE", "software");
  CHECK_THAT(suggestedOn(FI_VERSION(2, 3)), Catch::StartsWith("software "));
  base::setVariable("FI_CXI_RX_MATCH_MODE", std::nullopt);
  std::filesystem::remove_all(root);
}

}  // namespace
}  // namespace weft::test
