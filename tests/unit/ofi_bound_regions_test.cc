// No provider here has FI_MR_ENDPOINT, so these run on a stand-in for libfabric's objects that keeps its rules.
#include <map>
#include <set>

#include "ofi/bound_regions.h"
#include "unit/system_support.h"

namespace weft::test {
namespace {

class StrictDomain {
 public:
  StrictDomain() {
    memoryCalls_.reg = [](fid* owner, const void*, size_t, uint64_t, uint64_t, uint64_t key, uint64_t, fid_mr** made,
                          void*) { return static_cast<StrictDomain*>(owner->context)->add(key, *made); };
    registrationCalls_.bind = [](fid* self, fid* endpoint, uint64_t) {
      of(self).endpoint = endpoint;
      return 0;
    };
    registrationCalls_.control = [](fid* self, int command, void*) {
      of(self).enabled = command == FI_ENABLE && of(self).endpoint != nullptr;
      return of(self).enabled ? 0 : -FI_EINVAL;
    };
    registrationCalls_.close = [](fid* self) {
      const uint64_t key = of(self).handle.key;
      of(self).domain->registrations_.erase(key);
      return 0;
    };
    handle_.fid.context = this;
    handle_.mr = &memoryCalls_;
  }

  fid_domain* handle() { return &handle_; }
  void limitTo(size_t registrations) { limit_ = registrations; }
  [[nodiscard]] size_t registered() const { return registrations_.size(); }
  [[nodiscard]] std::set<uint64_t> keysWritableThrough(const fid_ep& endpoint) const {
    std::set<uint64_t> keys;
    for (const auto& [key, registration] : registrations_) {
      if (registration.enabled && registration.endpoint == &endpoint.fid) keys.insert(key);
    }
    return keys;
  }

 private:
  struct Registration {
    fid_mr handle{};
    StrictDomain* domain = nullptr;
    const fid* endpoint = nullptr;
    bool enabled = false;
  };

  static Registration& of(fid* handle) { return *static_cast<Registration*>(handle->context); }

  int add(uint64_t key, fid_mr*& made) {
    if (registrations_.size() == limit_) return -FI_ENOMEM;
    const auto [entry, fresh] = registrations_.try_emplace(key);
    if (!fresh) return -FI_ENOKEY;
    Registration& registration = entry->second;
    registration.domain = this;
    registration.handle = {{FI_CLASS_MR, &registration, &registrationCalls_}, nullptr, key};
    made = &registration.handle;
    return 0;
  }

  fid_domain handle_{};
  fi_ops_mr memoryCalls_{};
  fi_ops registrationCalls_{};
  std::map<uint64_t, Registration> registrations_;
  size_t limit_ = SIZE_MAX;
};

using Keys = std::set<uint64_t>;

TEST_CASE("endpoint-bound regions follow the endpoint across a fence, under the same keys but for its salt") {
  StrictDomain domain;
  fid_ep fenced{};
  fid_ep fresh{};
  std::array<std::byte, 64> bytes{};
  ofi::BoundRegions regions;

  auto before = take(regions.add({{bytes.data(), bytes.size()}, {}, FI_REMOTE_WRITE}, 7));
  REQUIRE(regions.attach(0, domain.handle(), &fenced, 0));
  const auto after = take(regions.add({{bytes.data(), bytes.size()}, {}, FI_REMOTE_WRITE}, 9));
  CHECK(domain.keysWritableThrough(fenced) == Keys{7, 9});

  regions.detach(0, &fresh);  // some other endpoint of that NIC closes
  CHECK(domain.registered() == 2);
  regions.detach(0, &fenced);
  CHECK(domain.registered() == 0);

  before.reset();
  REQUIRE(regions.attach(0, domain.handle(), &fresh, 0x100));
  CHECK(domain.keysWritableThrough(fresh) == Keys{0x109});
  CHECK(after->key(0) == 9);
}

TEST_CASE("an endpoint that cannot take every region takes none, and the limit is named") {
  StrictDomain domain;
  fid_ep endpoint{};
  std::array<std::byte, 64> bytes{};
  ofi::BoundRegions regions;
  const auto first = take(regions.add({{bytes.data(), bytes.size()}, {}, FI_REMOTE_WRITE}, 1));
  const auto second = take(regions.add({{bytes.data(), bytes.size()}, {}, FI_REMOTE_WRITE}, 2));

  domain.limitTo(1);
  const Result<void> attached = regions.attach(0, domain.handle(), &endpoint, 0);
  REQUIRE_FALSE(attached);
  CHECK_THAT(attached.error().message, Catch::Contains("RLIMIT_MEMLOCK"));
  CHECK(domain.registered() == 0);

  domain.limitTo(2);
  REQUIRE(regions.attach(0, domain.handle(), &endpoint, 0));
  CHECK(domain.keysWritableThrough(endpoint) == Keys{1, 2});
}

}  // namespace
}  // namespace weft::test
