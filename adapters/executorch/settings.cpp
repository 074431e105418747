#include "settings.h"

#include <charconv>
#include <cstdio>

namespace lapilli {
namespace {

using OptionText = std::array<char, executorch::runtime::kMaxOptionValueLength>;

enum class Kind { text, flag, count };

struct Key {
    const char *name;
    Kind kind;
    bool exportable;
};

constexpr Key keys[] = {
    {"device", Kind::text, true},        {"strict", Kind::flag, true},
    {"limits", Kind::text, true},        {"kv_cache", Kind::text, true},
    {"weights", Kind::text, true},       {"kernels", Kind::text, false},
    {"threads", Kind::count, false},     {"gpu_memory_mib", Kind::count, false},
    {"cache_folder", Kind::text, false}, {"no_self_check", Kind::flag, false},
};

const Key *find_key(const std::string &name) {
    for (const Key &key : keys)
        if (name == key.name) return &key;
    return nullptr;
}

Error refuse_key(const std::string &name) {
    std::string names;
    for (const Key &key : keys) names.append(names.empty() ? "" : ", ").append(key.name);
    return fail(Error::InvalidArgument, "there is no option '%.64s'; choose from %s", name.c_str(),
                names.c_str());
}

// -1 unless it is a flag or a count, as its kind says.
int parse(Kind kind, const std::string &text) {
    if (kind == Kind::flag)
        return text == "true" || text == "1" ? 1 : text == "false" || text == "0" ? 0 : -1;
    int count = -1;
    const char *end = text.data() + text.size();
    return std::from_chars(text.data(), end, count).ptr == end ? count : -1;
}

template <size_t size> std::string text_in(const char *characters) {
    return {characters, strnlen(characters, size)};
}

} // namespace

Error Settings::set(const std::string &key, const char *value) {
    const Key *known = find_key(key);
    if (!known) return refuse_key(key);
    if (value && known->kind != Kind::text && parse(known->kind, value) < 0)
        return fail(Error::InvalidArgument, "the option %s must be %s, not '%.64s'", known->name,
                    known->kind == Kind::flag ? "true or false" : "a whole number from 0", value);
    if (value)
        values_[key] = value;
    else
        values_.erase(key);
    return Error::Ok;
}

Error Settings::set(const BackendOption &option) {
    std::string value;
    if (auto *flag = std::get_if<bool>(&option.value)) value = *flag ? "true" : "false";
    if (auto *count = std::get_if<int>(&option.value)) value = std::to_string(*count);
    if (auto *text = std::get_if<OptionText>(&option.value)) value = text_in<sizeof *text>(text->data());
    return set(text_in<sizeof option.key>(option.key), value.c_str());
}

Error Settings::get(BackendOption &option) const {
    std::string name = text_in<sizeof option.key>(option.key);
    const Key *key = find_key(name);
    if (!key) return refuse_key(name);
    OptionText value{};
    if (const char *own = text(key->name)) std::snprintf(value.data(), value.size(), "%s", own);
    option.value = value;
    if (key->kind == Kind::flag) option.value = number(key->name) != 0;
    if (key->kind == Kind::count) option.value = number(key->name);
    return Error::Ok;
}

Error Settings::set_exported(const std::string &key, const std::string &value) {
    const Key *known = find_key(key);
    bool names_file = value.find_first_of("/.") != value.npos || value.rfind("plugin", 0) == 0 ||
                      value.rfind("npu:", 0) == 0;
    if (known && (!known->exportable || names_file))
        return fail(Error::InvalidProgram, "a program may not set %s to '%.64s'; set that at run time",
                    known->name, value.c_str());
    return set(key, value.c_str());
}

void Settings::override_with(const Settings &others) {
    for (const auto &[key, value] : others.values_) values_[key] = value;
}

const char *Settings::text(const char *key) const {
    auto found = values_.find(key);
    return found == values_.end() ? nullptr : found->second.c_str();
}

int Settings::number(const char *key) const {
    const char *value = text(key);
    return value ? parse(find_key(key)->kind, value) : 0;
}

lap_context_options Settings::context_options() const {
    lap_context_options options{};
    options.size = sizeof options;
    options.device = text("device");
    options.strict = number("strict");
    options.limits = text("limits");
    options.kv_cache = text("kv_cache");
    options.kernels = text("kernels");
    options.threads = number("threads");
    options.gpu_memory = static_cast<uint64_t>(number("gpu_memory_mib")) << 20;
    options.cache_folder = text("cache_folder");
    options.no_self_check = number("no_self_check");
    return options;
}

} // namespace lapilli
