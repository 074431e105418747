// Lapilli as a back end of ExecuTorch's runtime.
#include <executorch/runtime/backend/interface.h>

#include <cstdlib>

#include "arguments.h"
#include "group.h"
#include "lapilli_executorch.h"

namespace lapilli {
namespace {

namespace et = executorch::runtime;

constexpr char own_name[] = "LapilliBackend", vulkan_name[] = "VulkanBackend";

// One delegate of a loaded method.
struct Delegate {
    std::shared_ptr<Group> group;
    lap_part *part = nullptr;
    std::vector<lap_argument> arguments;
    std::vector<Holder> holders;

    ~Delegate() {
        if (group) group->remove(part);
    }

    Error run(et::Span<EValue *> values) {
        auto [inputs, outputs] = lap_part_arity(part);
        if (inputs + outputs > values.size())
            return fail(Error::InvalidProgram, "a blob takes %zu arguments, and its program gives %zu",
                        inputs + outputs, values.size());
        EValue **targets = values.end() - outputs;
        arguments.resize(inputs + outputs);
        holders.resize(inputs);
        for (size_t i = 0; i < inputs; i++)
            ET_CHECK_OK_OR_RETURN_ERROR(read_input(*values[i], holders[i], arguments[i]));
        for (size_t i = 0; i < outputs; i++)
            ET_CHECK_OK_OR_RETURN_ERROR(read_kind(*targets[i], arguments[inputs + i]));
        std::lock_guard lock(group->mutex);
        const lap_array *results = nullptr;
        ET_CHECK_OK_OR_RETURN_ERROR(group->run(part, arguments.data(), results));
        for (size_t i = 0; i < outputs; i++)
            ET_CHECK_OK_OR_RETURN_ERROR(write_output(results[i], *targets[i]));
        return Error::Ok;
    }
};

// What set_option has set, for both names. Never destroyed, like the back ends.
struct Defaults {
    std::mutex mutex;
    Settings settings;
};

Defaults &the_defaults() {
    static Defaults &only = *new Defaults;
    return only;
}

template <typename Function> Error with_defaults(Function function) {
    return guarded([&] {
        std::lock_guard lock(the_defaults().mutex);
        return function(the_defaults().settings);
    });
}

class Backend final : public et::BackendInterface {
  public:
    explicit Backend(const char *name) : name_(name) {
    }

    bool is_available() const override {
        return true;
    }

    et::Result<et::DelegateHandle *> init(BackendInitContext &context, FreeableBuffer *blob,
                                          et::ArrayRef<et::CompileSpec> specs) const override {
        std::unique_ptr<Delegate> delegate;
        ET_CHECK_OK_OR_RETURN_ERROR(guarded([&] {
            Settings settings;
            ET_CHECK_OK_OR_RETURN_ERROR(gather(context, specs, settings));
            delegate = std::make_unique<Delegate>();
            delegate->group = Group::of(context, settings);
            return delegate->group->add(context, name_, *blob, delegate->part);
        }));
        blob->Free();
        return delegate.release();
    }

    Error execute(et::BackendExecutionContext &, et::DelegateHandle *handle,
                  et::Span<EValue *> values) const override {
        return guarded([&] { return static_cast<Delegate *>(handle)->run(values); });
    }

    void destroy(et::DelegateHandle *handle) const override {
        delete static_cast<Delegate *>(handle);
    }

    Error set_option(et::BackendOptionContext &, const et::Span<BackendOption> &options) override {
        return with_defaults([&](Settings &defaults) {
            Settings changed = defaults;
            for (const BackendOption &option : options) ET_CHECK_OK_OR_RETURN_ERROR(changed.set(option));
            defaults = std::move(changed);
            return Error::Ok;
        });
    }

    Error get_option(et::BackendOptionContext &, et::Span<BackendOption> &options) override {
        return with_defaults([&](const Settings &defaults) {
            for (BackendOption &option : options) ET_CHECK_OK_OR_RETURN_ERROR(defaults.get(option));
            return Error::Ok;
        });
    }

  private:
    // The export's, then the process's, then this load's. Those of Vulkan's export are about its own shaders.
    Error gather(const BackendInitContext &context, et::ArrayRef<et::CompileSpec> specs,
                 Settings &settings) const {
        for (size_t i = 0; name_ == own_name && i < specs.size(); i++) {
            const char *value = static_cast<const char *>(specs[i].value.buffer);
            ET_CHECK_OK_OR_RETURN_ERROR(
                settings.set_exported(specs[i].key, {value, value + specs[i].value.nbytes}));
        }
        ET_CHECK_OK_OR_RETURN_ERROR(with_defaults([&](const Settings &defaults) {
            settings.override_with(defaults);
            return Error::Ok;
        }));
        for (const BackendOption &option : context.runtime_specs())
            ET_CHECK_OK_OR_RETURN_ERROR(settings.set(option));
        return Error::Ok;
    }

    const char *name_;
};

void offer(const char *name) {
    if (et::get_backend_class(name)) return;
    if (guarded([&] { return et::register_backend({name, new Backend(name)}); }) != Error::Ok)
        fail(Error::Internal, "ExecuTorch has no room for the back end %s", name);
}

__attribute__((constructor)) void register_backends() {
    offer(own_name);
    // ExecuTorch's own may register later than this runs, and then an app says so.
    const char *stand_in = std::getenv("LAPILLI_STAND_IN");
    if (!stand_in || std::strcmp(stand_in, "0") != 0) offer(vulkan_name);
}

} // namespace
} // namespace lapilli

bool lapilli_executorch_set_option(const char *key, const char *value) {
    using namespace lapilli;
    return with_defaults([&](Settings &defaults) { return defaults.set(key ? key : "", value); }) ==
           Error::Ok;
}
