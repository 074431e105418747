// lapilli plan: shows where each node would run, and the memory that takes.
#include <stdio.h>
#include <string.h>

#include "invocation.h"

static const lap_option options[] = {
    {"--dot", NULL, NULL, "draw the nodes and their partitions, for Graphviz", LAP_INTO(dot)},
    {0},
};

static void print_json(const lap_plan *plan) {
    const lap_plan_info *info = lap_plan_describe(plan);
    lap_printer json = {0};
    lap_print_open(&json, NULL, '{');
    lap_print_text(&json, "device", info->device->id);
    lap_print_count(&json, "context_length", (uint64_t)info->context_length);
    lap_print_count(&json, "partitions", info->partitions);
    lap_print_count(&json, "device_bytes", info->device_bytes);
    lap_print_count(&json, "weight_bytes", info->weight_bytes);
    lap_print_count(&json, "state_bytes", info->state_bytes);
    lap_print_count(&json, "activation_bytes", info->activation_bytes);
    lap_print_count(&json, "largest_binding_bytes", info->largest_binding_bytes);
    lap_print_text(&json, "device_name", info->device->name);
    if (info->available_bytes < UINT64_MAX) lap_print_count(&json, "available_bytes", info->available_bytes);
    lap_print_count(&json, "cpu_bytes", info->cpu_bytes);
    if (info->gpu_bytes) lap_print_count(&json, "gpu_bytes", info->gpu_bytes);
    if (info->layers) lap_print_count(&json, "layers", info->layers);
    if (info->layers) lap_print_count(&json, "device_layers", info->device_layers);
    lap_print_texts(&json, "notes", info->notes);
    lap_print_open(&json, "nodes", '[');
    const lap_plan_node *node;
    for (size_t i = 0; (node = lap_plan_get(plan, i)); i++) {
        lap_print_open(&json, NULL, '{');
        lap_print_text(&json, "op", node->op);
        lap_print_text(&json, "name", node->name);
        lap_print_text(&json, "device", node->device);
        lap_print_text(&json, "kernel", node->kernel);
        lap_print_text(&json, "reason", node->reason);
        lap_print_count(&json, "partition", node->partition);
        lap_print_close(&json, '}');
    }
    lap_print_close(&json, ']');
    lap_print_close(&json, '}');
}

static const char *or_dash(const char *text) {
    return text && *text ? text : "-";
}

static void print_row(const lap_plan_node *node) {
    int length = lap_short_id_length(node->device);
    printf("%-14s %-28s %-9.*s %-22s %s\n", node->op, or_dash(node->name), length, node->device,
           or_dash(node->kernel), or_dash(node->reason));
}

static void print_text(const lap_plan *plan) {
    print_row(&(lap_plan_node){
        .op = "OPERATOR", .name = "NAME", .device = "DEVICE", .kernel = "KERNEL", .reason = "REASON"});
    const lap_plan_node *node;
    for (size_t i = 0; (node = lap_plan_get(plan, i)); i++) print_row(node);

    const lap_plan_info *info = lap_plan_describe(plan);
    printf("\ndevice           %s, %s (%s)\n", info->device->id, info->device->name, info->device->kind);
    printf("nodes            %zu\n", info->nodes);
    printf("partitions       %zu\n", info->partitions);
    if (info->context_length) printf("context          %d tokens\n", info->context_length);
    printf("memory           %s\n", lap_size(info->device_bytes).text);
    printf("  weights        %s\n", lap_size(info->weight_bytes).text);
    printf("  %-14s %s\n", info->context_length ? "KV cache" : "state", lap_size(info->state_bytes).text);
    printf("  activations    %s\n", lap_size(info->activation_bytes).text);
    if (info->available_bytes < UINT64_MAX)
        printf("available        %s\n", lap_size(info->available_bytes).text);
    if (info->gpu_bytes) printf("on the GPU       %s\n", lap_size(info->gpu_bytes).text);
    if (info->cpu_bytes) printf("on the CPU       %s\n", lap_size(info->cpu_bytes).text);
    printf("largest binding  %s\n", lap_size(info->largest_binding_bytes).text);
}

static const char *colour_of(const char *device) {
    return lap_is_accelerator(device) ? "palegreen" : strcmp(device, "cpu") == 0 ? "wheat" : "lightblue";
}

static void print_label(const char *text) {
    for (; *text; text++) putchar(*text < ' ' || *text > '~' || strchr("\"\\&", *text) ? '?' : *text);
}

static void print_label_line(const char *text) {
    print_label(text);
    fputs("\\n", stdout);
}

static void draw_partition(const lap_plan *plan, size_t partition) {
    const lap_plan_node *node;
    const char *device = "";
    printf("  subgraph cluster_%zu {\n", partition);
    for (size_t i = 0; (node = lap_plan_get(plan, i)); i++) {
        if (node->partition != partition) continue;
        device = node->device;
        printf("    n%zu [label=\"%s\\n", i, node->op);
        print_label_line(node->name);
        print_label_line(strcmp(device, lap_plan_describe(plan)->device->id) == 0 ? or_dash(node->kernel)
                                                                                  : node->reason);
        printf("\"];\n");
    }
    printf("    label=\"partition %zu: ", partition);
    print_label(device);
    printf("\"; style=filled; fillcolor=%s;\n  }\n", colour_of(device));
}

// What is copied from one partition to another is red.
static void draw(const lap_plan *plan) {
    printf("digraph plan {\n  node [shape=box, style=filled, fillcolor=white];\n");
    for (size_t p = 0; p < lap_plan_describe(plan)->partitions; p++) draw_partition(plan, p);
    const lap_plan_node *node;
    for (size_t i = 0; (node = lap_plan_get(plan, i)); i++)
        for (const size_t *input = node->inputs; input < node->inputs + node->input_count; input++)
            printf("  n%zu -> n%zu%s;\n", *input, i,
                   lap_plan_get(plan, *input)->partition == node->partition ? "" : " [color=red]");
    printf("}\n");
}

static lap_status show_plan(lap_invocation *invocation, lap_error *error) {
    LAP_TRY(lap_invocation_plan(invocation, error));
    (invocation->arguments.dot    ? draw
     : invocation->arguments.json ? print_json
                                  : print_text)(invocation->plan);
    lap_note_all(lap_plan_describe(invocation->plan)->notes);
    return LAP_OK;
}

const lap_command lap_command_plan = {
    .name = "plan",
    .usage = "MODEL [OPTIONS]",
    .summary = "Show where each node would run, and the memory needed",
    .takes_model = true,
    .options = {options, lap_program_options, lap_shape_options, lap_device_options,
                lap_context_size_options},
    .run = show_plan,
};
