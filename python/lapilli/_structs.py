"""The structs of include/lapilli/, as far as this package uses their fields. A test compares them."""

from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_bool,
    c_char,
    c_char_p,
    c_double,
    c_float,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)

TEXT_CALLBACK = CFUNCTYPE(None, c_void_p, c_char_p)
LOAD_CALLBACK = CFUNCTYPE(None, c_void_p, c_char_p, c_uint64, c_uint64)


class lap_error(Structure):
    _fields_ = (("status", c_int), ("message", c_char * 1020))


class lap_asset(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("data", c_void_p),
        ("descriptor", c_int),
        ("offset", c_uint64),
        ("length", c_uint64),
    )


class lap_device_info(Structure):
    _fields_ = (
        ("id", c_char_p),
        ("name", c_char_p),
        ("kind", c_char_p),
        ("driver", c_char_p),
        ("kernel_sets", POINTER(c_char_p)),
        ("memory_bytes", c_uint64),
        ("max_binding_bytes", c_uint64),
        ("max_allocation_bytes", c_uint64),
        ("shared_memory_bytes", c_uint32),
        ("max_invocations", c_uint32),
        ("subgroup_size", c_uint32),
        ("discrete", c_bool),
        ("threads", c_uint32),
        ("decode_threads", c_uint32),
        ("threads_reason", c_char_p),
    )


class lap_sampling_defaults(Structure):
    _fields_ = (
        ("temperature", c_float),
        ("top_p", c_float),
        ("min_p", c_float),
        ("repeat_penalty", c_float),
        ("top_k", c_int32),
    )


class lap_model_info(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("architecture", c_char_p),
        ("format", c_char_p),
        ("parameters", c_uint64),
        ("weight_bytes", c_uint64),
        ("layers", c_int32),
        ("vocabulary", c_int32),
        ("trained_context", c_int32),
        ("stop_tokens", POINTER(c_int32)),
        ("stop_token_count", c_size_t),
        ("longest_context", c_int32),
        ("sampling", lap_sampling_defaults),
    )


class lap_model_options(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("data_paths", POINTER(c_char_p)),
        ("weights", c_char_p),
        ("method", c_char_p),
    )


class lap_context_options(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("device", c_char_p),
        ("kernels", c_char_p),
        ("length", c_int32),
        ("batch", c_int32),
        ("threads", c_int32),
        ("strict", c_bool),
        ("limits", c_char_p),
        ("kv_cache", c_char_p),
        ("cache_folder", c_char_p),
        ("gpu_memory", c_uint64),
        ("cancelled", c_void_p),
        ("user", c_void_p),
        ("submit_ms", c_int32),
        ("inspect", c_int),
        ("no_self_check", c_bool),
        ("observer", c_void_p),
        ("observer_user", c_void_p),
        ("progress", c_void_p),
        ("log", c_void_p),
        ("precision", c_char_p),
    )


class lap_context_info(Structure):
    _fields_ = (
        ("device", POINTER(lap_device_info)),
        ("kernels", c_char_p),
        ("length", c_int32),
        ("position", c_int32),
        ("nodes", c_size_t),
        ("fallback_nodes", c_size_t),
        ("dispatches", c_size_t),
        ("notes", POINTER(c_char_p)),
    )


class lap_tokenizer_info(Structure):
    _fields_ = (
        ("vocabulary", c_int32),
        ("bos", c_int32),
        ("adds_bos", c_bool),
        ("stop_tokens", POINTER(c_int32)),
        ("stop_token_count", c_size_t),
        ("chat_template", c_char_p),
    )


class lap_span(Structure):
    _fields_ = (("text", c_char_p), ("length", c_size_t), ("literal", c_bool))


class lap_tokens(Structure):
    _fields_ = (("ids", POINTER(c_int32)), ("count", c_size_t))


class lap_message(Structure):
    _fields_ = (("role", c_char_p), ("content", c_char_p), ("length", c_size_t))


class lap_save_options(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("messages", POINTER(lap_message)),
        ("message_count", c_size_t),
        ("dropped_messages", c_size_t),
        ("variables", c_char_p),
    )


class lap_saved_state_info(Structure):
    _fields_ = (
        ("tokens", POINTER(c_int32)),
        ("token_count", c_size_t),
        ("messages", POINTER(lap_message)),
        ("message_count", c_size_t),
        ("dropped_messages", c_size_t),
        ("variables", c_char_p),
    )


class lap_prompt_options(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("max_tokens", c_int32),
        ("no_generation_prompt", c_bool),
        ("variables", c_char_p),
    )


class lap_prompt(Structure):
    _fields_ = (
        ("text", c_void_p),
        ("length", c_size_t),
        ("tokens", POINTER(c_int32)),
        ("count", c_size_t),
        ("dropped", c_size_t),
    )


class lap_generate_options(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("seed", c_uint64),
        ("max_tokens", c_int32),
        ("repeat_penalty", c_float),
        ("repeat_window", c_int32),
        ("temperature", c_float),
        ("top_k", c_int32),
        ("top_p", c_float),
        ("min_p", c_float),
        ("ignore_stop_tokens", c_bool),
        ("stop_texts", POINTER(c_char_p)),
        ("whole_prompt", c_bool),
        ("logprobs", c_bool),
        ("alternatives", c_int32),
        ("presence_penalty", c_float),
        ("frequency_penalty", c_float),
    )


class lap_piece(Structure):
    _fields_ = (
        ("token", c_int32),
        ("text", c_void_p),
        ("length", c_size_t),
        ("stop", c_int),
        ("reused", c_size_t),
    )


class lap_bench_options(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("repeats", c_int32),
        ("progress", c_void_p),
        ("user", c_void_p),
        ("prefill", c_int32),
        ("decode", c_int32),
        ("depth", c_int32),
    )


class lap_throughput(Structure):
    _fields_ = (
        ("tokens", c_int32),
        ("tokens_per_second", c_double),
        ("deviation", c_double),
        ("dispatches", c_size_t),
    )


class lap_report_options(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("write", c_void_p),
        ("progress", c_void_p),
        ("user", c_void_p),
        ("filter", c_char_p),
        ("model", c_void_p),
    )


class lap_report_summary(Structure):
    _fields_ = (("wrong", c_size_t), ("failed", c_size_t))


class lap_array(Structure):
    _fields_ = (("dtype", c_int), ("rank", c_int32), ("shape", POINTER(c_int64)), ("data", c_void_p))


class lap_module_options(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("data_paths", POINTER(c_char_p)),
        ("weights", c_char_p),
        ("shapes", POINTER(c_char_p)),
    )


class lap_annotation(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("scale", c_float),
        ("zero_point", c_int32),
        ("mean", POINTER(c_float)),
        ("deviation", POINTER(c_float)),
        ("channels", c_size_t),
        ("labels", POINTER(c_char_p)),
        ("label_count", c_size_t),
    )


class lap_method_info(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("inputs", POINTER(lap_array)),
        ("input_count", c_size_t),
        ("output_count", c_size_t),
        ("input_orders", c_void_p),
        ("output_orders", c_void_p),
        ("input_annotations", POINTER(lap_annotation)),
        ("output_annotations", POINTER(lap_annotation)),
        ("input_open_axes", POINTER(c_uint32)),
    )
