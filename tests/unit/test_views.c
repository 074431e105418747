// Views and walks, against the addresses of their elements worked out one by one.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/random.h"
#include "graph/build.h"
#include "graph/loop_nest.h"

enum { ROUNDS = 3000, MOST_ELEMENTS = 4096 };

static int64_t below(uint64_t *seed, int64_t limit) {
    return (int64_t)(lap_random(seed) % (uint64_t)limit);
}

// Of element `index`, counted in row-major order.
static int64_t address(const lap_value *x, size_t index) {
    int64_t sum = x->offset;
    for (int axis = x->shape.rank - 1; axis >= 0; index /= (size_t)x->shape.size[axis--])
        sum += (int64_t)(index % (size_t)x->shape.size[axis]) * x->stride[axis];
    return sum;
}

static lap_shape random_shape(uint64_t *seed) {
    lap_shape shape = {.rank = (int)below(seed, LAP_MAX_RANK + 1)};
    for (int axis = 0; axis < shape.rank; axis++) shape.size[axis] = 1 + below(seed, 4);
    return shape;
}

// A view of this shape in which a few axes are swapped, sliced, stepped or broadcast.
static lap_value random_view(lap_graph *g, uint64_t *seed, lap_shape shape) {
    if (shape.rank == 0) return lap_input(g, LAP_F32, shape);
    int a = (int)below(seed, shape.rank), b = below(seed, 2) ? a : (int)below(seed, shape.rank);
    int cut = (int)below(seed, shape.rank);
    lap_shape stored = shape;
    if (below(seed, 3) == 0) stored.size[below(seed, shape.rank)] = 1;
    int64_t first = below(seed, 2), step = 1 + below(seed, 2), count = stored.size[cut];
    stored.size[cut] = first + count * step;
    int64_t size_a = stored.size[a];
    stored.size[a] = stored.size[b];
    stored.size[b] = size_a;
    lap_value x = lap_transpose(g, lap_input(g, LAP_F32, stored), a, b);
    return lap_expand(g, lap_slice_every(g, x, cut, first, count, step), shape);
}

static lap_shape random_factors(uint64_t *seed, int64_t elements) {
    lap_shape shape = {.rank = 1 + (int)below(seed, LAP_MAX_RANK)};
    for (int axis = 0; axis < shape.rank; axis++) shape.size[axis] = 1;
    for (int64_t prime = 2; elements > 1; prime++)
        for (; elements % prime == 0; elements /= prime) shape.size[below(seed, shape.rank)] *= prime;
    return shape;
}

static bool same_elements(const lap_value *a, const lap_value *b) {
    for (size_t i = 0; i < lap_shape_elements(&a->shape); i++)
        if (address(a, i) != address(b, i)) return false;
    return a->storage == b->storage;
}

// Only one set of strides can do it: the distances to the first element's neighbours.
static bool can_be_viewed(const lap_value *x, lap_shape shape) {
    lap_value view = {.storage = x->storage, .shape = shape, .offset = x->offset};
    size_t neighbour = 1;
    for (int axis = shape.rank - 1; axis >= 0; neighbour *= (size_t)shape.size[axis--])
        view.stride[axis] = address(x, neighbour) - x->offset;
    return same_elements(x, &view);
}

static void reshape_keeps_the_order_and_copies_only_if_it_must(void **state) {
    (void)state;
    size_t copies = 0;
    for (uint64_t round = 0, seed = 1; round < ROUNDS; round++) {
        lap_graph g = {0};
        lap_value x = random_view(&g, &seed, random_shape(&seed));
        lap_shape shape = random_factors(&seed, (int64_t)lap_shape_elements(&x.shape));
        lap_value y = lap_reshape(&g, x, shape);
        assert_int_equal(g.error.status, LAP_OK);
        assert_true(lap_shape_equal(&y.shape, &shape));
        assert_int_equal(g.nodes.count, !can_be_viewed(&x, shape));
        if (g.nodes.count) assert_true(same_elements(&g.nodes.items[0].inputs[0], &x));
        assert_true(same_elements(g.nodes.count ? &g.nodes.items[0].output : &x, &y));
        copies += g.nodes.count;
        lap_graph_free(&g);
    }
    assert_in_range(copies, ROUNDS / 10, ROUNDS - ROUNDS / 10);
}

static void views_stay_inside_their_storage(void **state) {
    (void)state;
    static const struct {
        int64_t stride[2], offset;
        bool inside;
    } tries[] = {{{3, 1}, 0, true},   {{0, 2}, 1, true},   {{3, 1}, 1, false},
                 {{-1, 1}, 3, false}, {{1, 1}, -1, false}, {{INT64_MAX, INT64_MAX}, 0, false}};
    for (size_t i = 0; i < sizeof tries / sizeof *tries; i++) {
        lap_graph g = {0};
        lap_restride(&g, lap_input(&g, LAP_F32, LAP_SHAPE(6)), LAP_SHAPE(2, 3), tries[i].stride,
                     tries[i].offset);
        assert_int_equal(g.error.status == LAP_OK, tries[i].inside);
        lap_graph_free(&g);
    }
}

// A map's output is dense, so an address in it names one element, and with that one of each input.
static void check_walk(const lap_node *node, int own) {
    static size_t element_at[MOST_ELEMENTS]; // counted from 1, and 0 once it is visited
    lap_node outer = *node;
    outer.output.shape.rank = outer.inputs[0].shape.rank = outer.inputs[1].shape.rank -= own;
    size_t count = lap_shape_elements(&outer.output.shape);
    for (size_t i = 0; i < count; i++) element_at[address(&outer.output, i)] = i + 1;
    lap_loop_nest walk = lap_nest_node(node, own);
    assert_int_equal(walk.count, count);
    for (size_t step = 0; step < count; step++) {
        int64_t at = lap_nest_offset(&walk, 0, step);
        assert_true(step == 0 || at > lap_nest_offset(&walk, 0, step - 1));
        assert_int_not_equal(element_at[at], 0);
        for (int i = 0; i < 2; i++)
            assert_int_equal(outer.inputs[i].offset + lap_nest_offset(&walk, 1 + i, step),
                             address(&outer.inputs[i], element_at[at] - 1));
        element_at[at] = 0;
    }
}

static void a_walk_visits_each_element_once_in_the_order_of_memory(void **state) {
    (void)state;
    for (uint64_t round = 0, seed = 2; round < ROUNDS; round++) {
        lap_graph g = {0};
        lap_shape shape = random_shape(&seed);
        lap_value a = random_view(&g, &seed, shape);
        lap_binary(&g, LAP_FN_ADD, a, random_view(&g, &seed, shape));
        assert_int_equal(g.nodes.count, 1);
        check_walk(&g.nodes.items[0], (int)below(&seed, shape.rank + 1));
        lap_graph_free(&g);
    }
}

static void a_walk_joins_the_axes_that_it_can(void **state) {
    (void)state;
    lap_graph g = {0};
    lap_value x = lap_permute(&g, lap_input(&g, LAP_F32, LAP_SHAPE(2, 3, 1, 4, 5)), (int[]){0, 4, 1, 2, 3});
    lap_binary(&g, LAP_FN_ADD, x, x);
    lap_binary(&g, LAP_FN_ADD, x, lap_input(&g, LAP_F32, LAP_SHAPE(5, 1, 1, 1)));
    lap_loop_nest dense = lap_nest_node(&g.nodes.items[0], 0),
                  by_channel = lap_nest_node(&g.nodes.items[1], 0);
    assert_int_equal(dense.rank, 1);
    assert_int_equal(by_channel.rank, 2);
    assert_int_equal(by_channel.size[0], 5);
    lap_graph_free(&g);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reshape_keeps_the_order_and_copies_only_if_it_must),
        cmocka_unit_test(views_stay_inside_their_storage),
        cmocka_unit_test(a_walk_visits_each_element_once_in_the_order_of_memory),
        cmocka_unit_test(a_walk_joins_the_axes_that_it_can),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
