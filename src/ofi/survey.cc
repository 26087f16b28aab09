#include "ofi/survey.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>

#include "base/text.h"
#include "ofi/offer.h"

namespace weft::ofi {
namespace {

std::string pathOfLoadedLibrary() {
  void* handle = dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD);
  link_map* map = nullptr;
  return handle != nullptr && dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name : "";
}

bool mentions(const Survey& survey, std::string_view provider) {
  return std::any_of(survey.verdicts.begin(), survey.verdicts.end(), [&](const Survey::Verdict& verdict) {
    return verdict.provider == provider || coreOf(verdict.provider) == provider;
  });
}

}  // namespace

Result<Survey> surveyProviders(const Wishes& wishes, std::string_view chosen) {
  const Result<const Library*> library = Library::load();
  if (!library) return failure(library.error());
  const auto interfaces = topo::readInterfaces();
  if (!interfaces) return failure(interfaces.error());
  Survey survey{(*library)->versionText(),
                pathOfLoadedLibrary(),
                base::format("{}.{}", FI_MAJOR_VERSION, FI_MINOR_VERSION),
                FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION) >= FI_VERSION(1, 20),
                {}};

  bool decided = false;
  for (const Candidate& candidate : rankProviders(wishes.provider)) {
    const Result<Offer> offer = findOffer(**library, candidate, wishes, *interfaces);
    Survey::Verdict& verdict = survey.verdicts.emplace_back(Survey::Verdict{candidate.name, false, {}});
    if (!offer) {
      verdict.reason = offer.error().message;
    } else if (decided) {
      verdict.reason = base::format("ranks below {}", chosen);
    } else {
      decided = verdict.chosen = offer->traits.provider == chosen;
      verdict.reason = decided ? "ranks highest of those that work" : "has NICs, but could not be started";
    }
  }
  for (const Candidate& usual : rankProviders("")) {
    if (!mentions(survey, usual.name)) survey.verdicts.push_back({usual.name, false, "is ruled out by FI_PROVIDER"});
  }
  for (const std::string& other : (*library)->providers()) {
    if (!mentions(survey, other)) survey.verdicts.push_back({other, false, "is tried only if FI_PROVIDER names it"});
  }
  return survey;
}

}  // namespace weft::ofi
