#include "model/blocks/transformer.h"

#include "model/family.h"

lap_transformer_ports lap_transformer_build(lap_graph *graph, const lap_transformer *transformer,
                                            lap_batch batch) {
    const lap_model *model = transformer->model;
    const lap_config *config = &model->config;
    lap_transformer_ports ports = {0};
    ports.ids = lap_input(graph, LAP_I32, LAP_SHAPE(batch.tokens));
    if (batch.paging.sequences) {
        lap_token_tables tables =
            lap_token_tables_input(graph, batch.tokens, batch.paging.sequences, batch.paging.pages);
        ports.position = tables.positions;
        ports.pages = tables.pages;
    } else {
        ports.position = lap_input(graph, LAP_I32, LAP_SHAPE(1));
    }
    lap_builder b = {graph,
                     transformer,
                     model,
                     config,
                     batch,
                     .ids = ports.ids,
                     .position = ports.position,
                     .pages = ports.pages};
    b.rope_table = lap_block_rope_table(&b);

    lap_value x = config->family->decoder(&b);
    if (batch.rows == 0) return ports;

    lap_scope(graph, "head");
    lap_transformer_add_results(graph, config->family->head(&b, x), batch, &ports);
    return ports;
}

void lap_transformer_add_results(lap_graph *graph, lap_value logits, lap_batch batch,
                                 lap_transformer_ports *ports) {
    lap_candidates_shape top = batch.candidates;
    ports->result = batch.greedy ? lap_argmax(graph, logits) : logits;
    if (top.chunks) {
        lap_value chunks = lap_reshape(graph, logits, LAP_SHAPE(logits.shape.size[1] / top.width, top.width));
        ports->chunks = lap_argsort(graph, lap_reduce(graph, LAP_REDUCE_MAX, chunks, 1), 0, true);
        lap_value best = lap_slice(graph, ports->chunks, 0, 0, top.chunks);
        ports->result = lap_contiguous(graph, lap_gather(graph, chunks, 0, best));
        lap_output(graph, ports->chunks);
    }
    lap_output(graph, ports->result);
}
