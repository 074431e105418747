#include "group.h"

#include <list>

namespace lapilli {
namespace {

struct Groups {
    std::mutex mutex;
    std::list<std::weak_ptr<Group>> all;
};

// Never destroyed, since an app's static modules may be unloaded after this library's statics.
Groups &groups() {
    static Groups &only = *new Groups;
    return only;
}

// ExecuTorch does not say which program a blob is of. Its named data stands for it, and a program without any
// has no weights to share, so the address of the method's name will do.
const void *program_of(const BackendInitContext &context) {
    const void *data = context.get_named_data_map();
    return data ? data : context.get_method_name();
}

} // namespace

std::shared_ptr<Group> Group::of(const BackendInitContext &context, const Settings &settings) {
    const void *program = program_of(context);
    std::lock_guard lock(groups().mutex);
    groups().all.remove_if([](const auto &group) { return group.expired(); });
    for (const auto &each : groups().all)
        if (auto group = each.lock();
            group && program && group->program_ == program && group->settings_ == settings)
            return group;
    auto group = std::make_shared<Group>();
    group->program_ = program;
    group->settings_ = settings;
    groups().all.push_back(group);
    return group;
}

Group::~Group() {
    lap_bundle_free(bundle_);
}

bool Group::find_data(void *group, const char *key, const void **data, size_t *size) noexcept {
    Group &self = *static_cast<Group *>(group);
    return Error::Ok == guarded([&] {
               auto found = self.data_.find(key);
               if (found == self.data_.end()) {
                   if (!self.source_) return Error::NotFound;
                   auto loaded = self.source_->get_data(key);
                   if (!loaded.ok()) return loaded.error();
                   found = self.data_.emplace(key, std::move(*loaded)).first;
               }
               auto bytes = found->second.data_safe();
               *data = bytes.ok() ? *bytes : nullptr;
               *size = found->second.size();
               return bytes.error();
           });
}

Error Group::add(const BackendInitContext &context, const char *backend, const FreeableBuffer &blob,
                 lap_part *&part) {
    auto bytes = blob.data_safe();
    if (!bytes.ok()) return fail(bytes.error(), "a blob is not in the host's memory");
    std::lock_guard lock(mutex);
    lap_error error;
    lap_bundle_options options = {sizeof options, find_data, this, settings_.text("weights")};
    lap_context_options device = settings_.context_options();
    if (!bundle_ && lap_bundle_create(&options, &device, &bundle_, &error) != LAP_OK) return fail(error);
    source_ = context.get_named_data_map();
    lap_status status = lap_bundle_add(bundle_, backend, *bytes, blob.size(), &part, &error);
    source_ = nullptr;
    return status == LAP_OK ? Error::Ok : fail(error);
}

void Group::remove(lap_part *part) {
    {
        std::lock_guard lock(groups().mutex);
        program_ = nullptr;
    }
    std::lock_guard lock(mutex);
    lap_part_trim(part);
}

void Group::log_news() {
    const lap_context_info &info = *lap_bundle_describe(bundle_);
    if (!info.device) return;
    if (info.device != logged_device_)
        note((std::string("running on ") + info.device->id + ", " + info.device->name).c_str());
    logged_device_ = info.device;
    for (; info.notes[logged_notes_]; logged_notes_++) note(info.notes[logged_notes_]);
}

Error Group::run(lap_part *part, const lap_argument *arguments, const lap_array *&results) {
    lap_error error;
    lap_status status = lap_part_run(part, arguments, &results, &error);
    log_news();
    return status == LAP_OK ? Error::Ok : fail(error);
}

} // namespace lapilli
