// The delegate's options, as text by key.
#ifndef LAP_EXECUTORCH_SETTINGS_H
#define LAP_EXECUTORCH_SETTINGS_H

#include <executorch/runtime/backend/options.h>

#include <map>
#include <string>

#include "lapilli/context.h"
#include "report.h"

namespace lapilli {

using executorch::runtime::BackendOption;

class Settings {
  public:
    Error set(const std::string &key, const char *value); // NULL unsets it
    Error set(const BackendOption &option);
    Error get(BackendOption &option) const;
    // From a program, which is untrusted, and so may name no library or folder.
    Error set_exported(const std::string &key, const std::string &value);
    void override_with(const Settings &others);

    // These point into the settings.
    const char *text(const char *key) const; // NULL if it is not set
    lap_context_options context_options() const;

    bool operator==(const Settings &other) const {
        return values_ == other.values_;
    }

  private:
    int number(const char *key) const; // also of a flag

    std::map<std::string, std::string> values_;
};

} // namespace lapilli

#endif
