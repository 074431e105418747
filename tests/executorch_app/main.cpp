// An ExecuTorch app that knows nothing of Lapilli but the names of its back ends.
//
//     app MODEL.pte [WORD]...
//
//     -i FILE       the raw elements of the next input
//     -o PREFIX     writes those of the last outputs to PREFIX0, PREFIX1 and so on
//     -d FILE       a .ptd file
//     -r COUNT      runs after each load
//     -l COUNT      loads, after each of which it prints the heap's bytes, the open files and the threads
//     -t COUNT      threads that do all this at once
//     -g KEY=VALUE  an option for the process
//     KEY=VALUE     an option for the load
#include <executorch/extension/module/module.h>
#include <executorch/extension/tensor/tensor.h>
#include <executorch/runtime/backend/interface.h>
#include <executorch/runtime/platform/runtime.h>
#include <malloc.h>

#include <filesystem>
#include <fstream>
#include <thread>

using namespace executorch::extension;
using namespace executorch::runtime;

namespace {

struct Job {
    std::string model, prefix;
    std::vector<std::string> inputs, data;
    std::vector<BackendOption> options;
    int runs = 1, loads = 1, threads = 1;
};

void require(Error error, const char *what) {
    if (error == Error::Ok) return;
    std::fprintf(stderr, "%s: %s\n", what, to_string(error));
    std::exit(1);
}

BackendOption option_of(const std::string &word) {
    BackendOption option;
    std::string value = word.substr(word.find('=') + 1);
    word.copy(option.key, std::min(word.find('='), sizeof option.key - 1));
    std::array<char, kMaxOptionValueLength> text{};
    value.copy(text.data(), text.size() - 1);
    option.value = text;
    if (value == "true" || value == "false") option.value = value == "true";
    if (std::isdigit(value[0])) option.value = std::atoi(value.c_str());
    return option;
}

TensorPtr read_input(const std::string &path, const TensorInfo &info) {
    std::vector<uint8_t> bytes(info.nbytes());
    std::ifstream file(path, std::ios::binary);
    require(file.read(reinterpret_cast<char *>(bytes.data()), bytes.size()) ? Error::Ok : Error::AccessFailed,
            "input");
    return make_tensor_ptr({info.sizes().begin(), info.sizes().end()}, std::move(bytes), info.scalar_type());
}

void load_and_run(Job job) {
    LoadBackendOptionsMap options;
    for (const char *backend : {"LapilliBackend", "VulkanBackend"})
        require(options.set_options(backend, {job.options.data(), job.options.size()}), "options");
    Module module(job.model, job.data);
    require(module.load(options), "load");
    require(module.load_forward(), "load");
    std::vector<TensorPtr> tensors;
    for (const std::string &path : job.inputs)
        tensors.push_back(
            read_input(path, *module.method_meta("forward")->input_tensor_meta(tensors.size())));
    for (int run = 0; run < job.runs; run++) {
        auto outputs = module.forward(std::vector<EValue>(tensors.begin(), tensors.end()));
        require(outputs.error(), "run");
        for (size_t i = 0; i < outputs->size() && !job.prefix.empty(); i++) {
            const auto &tensor = (*outputs)[i].toTensor();
            std::ofstream(job.prefix + std::to_string(i))
                .write(tensor.const_data_ptr<char>(), tensor.nbytes());
        }
    }
}

long entries_of(const char *folder) {
    return std::distance(std::filesystem::directory_iterator(folder), {});
}

Job parse(int count, char **words) {
    Job job;
    job.model = count > 1 ? words[1] : "";
    for (int i = 2; i < count; i++) {
        char flag = words[i][0] == '-' && i + 1 < count ? words[i++][1] : 0;
        BackendOption option = option_of(words[i]);
        switch (flag) {
        case 'i': job.inputs.emplace_back(words[i]); break;
        case 'd': job.data.emplace_back(words[i]); break;
        case 'o': job.prefix = words[i]; break;
        case 'r': job.runs = std::atoi(words[i]); break;
        case 'l': job.loads = std::atoi(words[i]); break;
        case 't': job.threads = std::atoi(words[i]); break;
        case 'g': require(set_option("LapilliBackend", {&option, 1}), "options"); break;
        default: job.options.push_back(option);
        }
    }
    return job;
}

} // namespace

int main(int count, char **words) {
    runtime_init();
    Job job = parse(count, words), unsaved = job;
    unsaved.prefix.clear();
    for (int load = 0; load < job.loads; load++) {
        std::vector<std::thread> others;
        for (int i = 1; i < job.threads; i++) others.emplace_back(load_and_run, unsaved);
        load_and_run(job);
        for (std::thread &other : others) other.join();
        struct mallinfo2 heap = mallinfo2();
        std::printf("%zu %ld %ld\n", heap.uordblks + heap.hblkhd, entries_of("/proc/self/fd"),
                    entries_of("/proc/self/task"));
    }
}
