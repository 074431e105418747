// The blobs of one program that have the same settings, and so share a bundle.
#ifndef LAP_EXECUTORCH_GROUP_H
#define LAP_EXECUTORCH_GROUP_H

#include <executorch/runtime/backend/backend_init_context.h>

#include <memory>
#include <mutex>

#include "lapilli/bundle.h"
#include "settings.h"

namespace lapilli {

using executorch::runtime::BackendInitContext;
using executorch::runtime::FreeableBuffer;

class Group {
  public:
    // The program's open group, or a new one.
    static std::shared_ptr<Group> of(const BackendInitContext &context, const Settings &settings);
    ~Group();

    Error add(const BackendInitContext &context, const char *backend, const FreeableBuffer &blob,
              lap_part *&part);
    // A bundle frees nothing before its end. So a group that has lost a blob takes no more, and loading a
    // method again and again does not add up.
    void remove(lap_part *part);

    // Only while `mutex` is held, under which the results stay valid.
    Error run(lap_part *part, const lap_argument *arguments, const lap_array *&results);
    std::mutex mutex;

  private:
    static bool find_data(void *group, const char *key, const void **data, size_t *size) noexcept;
    void log_news();

    const void *program_ = nullptr; // NULL once it takes no more blobs; under the mutex of all groups
    Settings settings_;
    lap_bundle *bundle_ = nullptr;
    const executorch::runtime::NamedDataMap *source_ = nullptr; // while a blob is added
    std::map<std::string, FreeableBuffer, std::less<>> data_;
    const lap_device_info *logged_device_ = nullptr;
    size_t logged_notes_ = 0;
};

} // namespace lapilli

#endif
