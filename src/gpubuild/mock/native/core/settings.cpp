#include "core/settings.h"

#include "core/support.h"

namespace mock {
namespace {

__attribute__((constructor)) void ReadSettingsAtStart() { GetSettings(); }

}  // namespace

Settings::Settings()
    : profile_names(Split(Getenv("_GPUBUILD_MOCK"), ',')),
      translator_command(Split(Getenv("_GPUBUILD_MOCK_TRANSLATOR"), '\n')),
      findings_log(Getenv("_GPUBUILD_MOCK_FINDINGS")),
      worktree(Getenv("_GPUBUILD_MOCK_WORKTREE")) {}

const Settings& GetSettings() { return Immortal<Settings>(); }

}  // namespace mock
