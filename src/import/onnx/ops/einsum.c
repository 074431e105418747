// Einsum, as one batched matrix product for each operand after the first.
#include <string.h>

#include "base/arith.h"
#include "import/onnx/node.h"

// Letters are numbered in the order of ASCII, after the axes that "..." can stand for.
enum { FIRST_LETTER = LAP_MAX_RANK, LABELS = FIRST_LETTER + 2 * 26 };

typedef uint64_t label_set;

// A tensor with a label for each axis.
typedef struct term {
    lap_value x;
    int labels[LAP_MAX_RANK], count;
} term;

static label_set bit(int label) {
    return (label_set)1 << label;
}

static label_set set_of(const term *t) {
    label_set set = 0;
    for (int i = 0; i < t->count; i++) set |= bit(t->labels[i]);
    return set;
}

static void append(lap_call *call, term *t, int label) {
    if (lap_expect(call, t->count < LAP_MAX_RANK, "at most 6 axes")) t->labels[t->count++] = label;
}

static void append_set(lap_call *call, term *t, label_set set) {
    for (int label = 0; label < LABELS; label++)
        if (set & bit(label)) append(call, t, label);
}

static int label_of(char letter) {
    if (letter >= 'A' && letter <= 'Z') return FIRST_LETTER + letter - 'A';
    return letter >= 'a' && letter <= 'z' ? FIRST_LETTER + 26 + letter - 'a' : -1;
}

// Reads one operand's labels. "..." stands for `spanned` axes, or with -1, for those that the letters leave.
static const char *read_labels(lap_call *call, const char *text, term *t, int spanned) {
    const char *end = text + strcspn(text, ",-");
    if (spanned < 0) {
        spanned = t->x.shape.rank;
        for (const char *c = text; c < end && spanned > 0; c++) spanned -= label_of(*c) >= 0;
    }
    for (; text < end; text++) {
        if (strncmp(text, "...", 3) == 0) {
            for (int i = spanned; i > 0; i--) append(call, t, FIRST_LETTER - i);
            text += 2;
        } else if (*text != ' ' && lap_expect(call, label_of(*text) >= 0, "an equation of letters")) {
            append(call, t, label_of(*text));
        }
    }
    return end;
}

static int axis_of(const term *t, int label) {
    int axis = 0;
    while (axis < t->count && t->labels[axis] != label) axis++;
    return axis;
}

// Takes the diagonal of axes with the same label, and sums over those whose label is not `needed`.
static term simplified(lap_call *call, term t, label_set needed) {
    for (int axis = t.count - 1; axis >= 0; axis--) {
        int first = axis_of(&t, t.labels[axis]);
        if (first == axis && needed & bit(t.labels[axis])) continue;
        if (first == axis) {
            t.x = lap_exact_reduce(call, call->dtypes[0], LAP_REDUCE_SUM, t.x, axis);
        } else if (lap_expect(call, t.x.shape.size[first] == t.x.shape.size[axis],
                              "one size for a repeated label")) {
            t.x.stride[first] += t.x.stride[axis];
            t.x.shape.size[axis] = 1;
        }
        t.x = lap_drop_axis(call, t.x, axis);
        memmove(&t.labels[axis], &t.labels[axis + 1], (size_t)(--t.count - axis) * sizeof *t.labels);
    }
    return t;
}

// The term's tensor with its axes in another order of its labels.
static lap_value ordered(lap_call *call, const term *t, const term *order) {
    int axes[LAP_MAX_RANK] = {0};
    for (int i = 0; i < order->count; i++) axes[i] = axis_of(t, order->labels[i]);
    lap_expect(call, order->count == t->count,
               "each label of its result once, and among those of its inputs");
    return lap_permute(call->graph, t->x, axes);
}

// As [batch, rows, columns], each of which merges a set of labels.
static lap_arg as_matrices(lap_call *call, const term *t, const label_set sets[3], const int64_t *sizes) {
    term order = {0};
    lap_shape whole = {0}, merged = {.rank = 3};
    for (int i = 0; i < merged.rank; i++) {
        int first = order.count;
        append_set(call, &order, sets[i]);
        for (; whole.rank < order.count; whole.rank++)
            whole.size[whole.rank] = sizes[order.labels[whole.rank]];
        merged.size[i] = first; // until the sizes have been checked
    }
    lap_value x = lap_expand(call->graph, ordered(call, t, &order), whole);
    for (int i = 0; i < merged.rank; i++)
        merged.size[i] =
            lap_elements_between(&x.shape, (int)merged.size[i], i < 2 ? (int)merged.size[i + 1] : whole.rank);
    return lap_arg_computed(lap_reshape(call->graph, x, merged));
}

static term contract(lap_call *call, term a, term b, label_set needed) {
    a = simplified(call, a, needed | set_of(&b));
    b = simplified(call, b, needed | set_of(&a));
    int64_t sizes[LABELS] = {0};
    label_set both = set_of(&a) & set_of(&b), batch = both & needed, rows = set_of(&a) & ~both,
              columns = set_of(&b) & ~both;
    for (int i = 0; i < a.count; i++) sizes[a.labels[i]] = a.x.shape.size[i];
    for (int i = 0; i < b.count; i++)
        if (b.x.shape.size[i] != 1 || columns & bit(b.labels[i])) sizes[b.labels[i]] = b.x.shape.size[i];
    lap_dtype dtype = lap_dtype_is_float(call->dtypes[0]) ? lap_layer_dtype(call) : call->dtypes[0];
    lap_arg left = as_matrices(call, &a, (label_set[]){batch, rows, both & ~needed}, sizes);
    lap_arg y = LAP_SHARED_AS(call, dtype, "aten::bmm", left,
                              as_matrices(call, &b, (label_set[]){batch, both & ~needed, columns}, sizes));
    term product = {0};
    append_set(call, &product, batch);
    append_set(call, &product, rows);
    append_set(call, &product, columns);
    lap_shape shape = {.rank = product.count};
    for (int i = 0; i < shape.rank; i++) shape.size[i] = sizes[product.labels[i]];
    product.x = lap_reshape(call->graph, lap_as_typed(call, &y).value, shape);
    return product;
}

static void einsum(lap_call *call) {
    enum { MOST_INPUTS = 32, LONGEST = 1024 };
    const lap_onnx_attribute *equation = lap_onnx_attribute_of(call, "equation", LAP_ONNX_TEXT);
    const char *text = equation ? equation->text : "";
    term terms[MOST_INPUTS] = {0}, result = {0};
    label_set seen = 0, repeated = 0, spanning = bit(FIRST_LETTER) - 1;
    if (!lap_expect(call, call->count && call->count <= MOST_INPUTS && strnlen(text, LONGEST) < LONGEST,
                    "from 1 to 32 inputs"))
        return;
    for (size_t i = 0; i < call->count; i++) {
        term *t = &terms[i];
        t->x = lap_typed_arg(call, i).value;
        text = read_labels(call, text + (i && *text == ','), t, -1);
        if (!lap_expect(call, t->count == t->x.shape.rank, "a label for each axis")) return;
        for (int axis = 0; axis < t->count; axis++)
            repeated |= seen & bit(t->labels[axis]), seen |= bit(t->labels[axis]);
    }
    if (strncmp(text, "->", 2) == 0)
        text = read_labels(call, text + 2, &result, __builtin_popcountll(seen & spanning));
    else
        append_set(call, &result, seen & (~repeated | spanning));
    lap_expect(call, !*text, "an input for each operand of its equation");
    term y = terms[0];
    for (size_t i = 1; i < call->count; i++) {
        label_set needed = set_of(&result);
        for (size_t later = i + 1; later < call->count; later++) needed |= set_of(&terms[later]);
        y = contract(call, y, terms[i], needed);
    }
    y = simplified(call, y, set_of(&result));
    lap_onnx_give_computed(call, ordered(call, &y, &result));
}

const lap_onnx_operator lap_onnx_einsum_operators[] = {
    {"Einsum", einsum, .attributes = "equation"},
    {0},
};
