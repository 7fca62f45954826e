/* An NPY file is a signature, a Python dictionary in text, and the array's bytes. */
#include "formats/containers/npy.h"

#include <ctype.h>
#include <string.h>

static const char signature[] = "\x93NUMPY";
enum { SIGNATURE_BYTES = sizeof signature - 1, LENGTH_AT = SIGNATURE_BYTES + 2 };
enum { MOST_EMPTY_COLUMNS = 64 };

/* A run of `count` values in each item. A plain type has one field, with no name. */
typedef struct item_field {
    lace_span name;
    lace_scalar_type type;
    bool numeric;
    int64_t offset, count;
} item_field;

typedef struct npy_header {
    item_field *fields;
    int32_t field_count;
    int64_t item_bytes;
    bool structured, fortran_order, has_shape;
} npy_header;

static lace_status damaged(lace_span rest) {
    rest = lace_span_trim(rest);
    return LACE_FAIL(LACE_ERROR_DATA, "the NPY header is damaged at \"%.*s\"",
                     LACE_SPAN_ARGS(rest));
}

static lace_status too_large(void) {
    return LACE_FAIL(LACE_ERROR_DATA, "the NPY header describes an array too large to exist");
}

static lace_status expect(lace_span *rest, const char *token) {
    return lace_span_take(rest, token) ? LACE_OK : damaged(*rest);
}

/* Steps over a comma, and says whether the list goes on. */
static bool another(lace_span *rest, const char *closing) {
    lace_span_take(rest, ",");
    return !lace_span_take(rest, closing);
}

static lace_status read_quoted(lace_span *rest, lace_span *text) {
    lace_span_take(rest, "u"); /* Python 2 */
    if (!lace_span_take(rest, "'") && !lace_span_take(rest, "\"")) return damaged(*rest);
    const char *closing = memchr(rest->begin, rest->begin[-1], (size_t)(rest->end - rest->begin));
    if (!closing) return damaged(*rest);
    *text = (lace_span){rest->begin, closing};
    rest->begin = closing + 1;
    return LACE_OK;
}

static bool read_size(lace_span *rest, int64_t *size) {
    lace_span digits = {rest->begin, rest->begin};
    while (digits.end < rest->end && isdigit((unsigned char)*digits.end)) digits.end++;
    rest->begin = digits.end;
    return lace_span_integer(digits, size);
}

static lace_status read_shape(lace_span *rest, int64_t *shape, int32_t *rank) {
    LACE_TRY(expect(rest, "("));
    for (*rank = 0; another(rest, ")"); ++*rank) {
        if (*rank == LACE_NPY_MAX_RANK)
            return LACE_FAIL(LACE_ERROR_UNSUPPORTED, "the array has more than %d axes",
                             LACE_NPY_MAX_RANK);
        if (!read_size(rest, &shape[*rank])) return damaged(*rest);
        lace_span_take(rest, "L"); /* Python 2 */
    }
    return LACE_OK;
}

static lace_status product_of(const int64_t *shape, int32_t rank, int64_t *product) {
    *product = 1;
    for (int32_t axis = 0; axis < rank; axis++)
        if (!lace_multiply(*product, shape[axis], product)) return too_large();
    return LACE_OK;
}

/* Reads a type such as '<f4'. Text, dates and padding have a size but are not numeric. */
static lace_status read_type(lace_span *rest, item_field *field, int64_t *bytes) {
    lace_span code;
    LACE_TRY(read_quoted(rest, &code));
    if (code.end - code.begin < 2) return damaged(code);
    const char kind = code.begin[1];
    if (kind == 'O')
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED, "the array holds pickled Python objects; save it "
                                                 "as numbers, with astype(numpy.float32)");
    lace_span size = {code.begin + 2, code.end};
    if (!read_size(&size, bytes) || *bytes > INT32_MAX) return damaged(code);
    field->type = (lace_scalar_type){.kind = kind == 'f'   ? LACE_SCALAR_FLOAT
                                             : kind == 'i' ? LACE_SCALAR_SIGNED
                                                           : LACE_SCALAR_UNSIGNED,
                                     .bytes = (int32_t)*bytes,
                                     .big_endian = code.begin[0] == '>'};
    field->numeric = kind && strchr("fiub", kind) && lace_scalar_type_valid(field->type);
    if (kind == 'U') *bytes *= (int64_t)sizeof(uint32_t);
    return LACE_OK;
}

/* Reads '<f4' or, in a structured type, ('name', '<f4') or ('name', '<f4', (3,)). */
static lace_status read_field(lace_span *rest, npy_header *header) {
    item_field field = {.offset = header->item_bytes, .count = 1};
    int64_t bytes = 0, shape[LACE_NPY_MAX_RANK];
    int32_t rank = 0;
    if (header->structured) {
        LACE_TRY(expect(rest, "("));
        LACE_TRY(read_quoted(rest, &field.name));
        LACE_TRY(expect(rest, ","));
        if (lace_span_take(rest, "["))
            return LACE_FAIL(LACE_ERROR_UNSUPPORTED, "field \"%.*s\" has fields of its own",
                             LACE_SPAN_ARGS(field.name));
    }
    LACE_TRY(read_type(rest, &field, &bytes));
    if (header->structured && another(rest, ")")) {
        LACE_TRY(read_shape(rest, shape, &rank));
        LACE_TRY(expect(rest, ")"));
    }
    LACE_TRY(product_of(shape, rank, &field.count));
    if (!lace_multiply(bytes, field.count, &bytes) || bytes > INT32_MAX - header->item_bytes)
        return too_large();
    header->item_bytes += bytes;
    if (field.numeric) header->fields[header->field_count++] = field;
    return LACE_OK;
}

static lace_status read_fields(lace_span *rest, npy_header *header) {
    header->field_count = 0;
    header->item_bytes = 0;
    header->structured = lace_span_take(rest, "[");
    if (!header->structured) return read_field(rest, header);
    while (another(rest, "]")) LACE_TRY(read_field(rest, header));
    return LACE_OK;
}

static lace_status read_header(lace_span text, lace_pool *pool, npy_header *header,
                               lace_npy_array *array) {
    int64_t most_fields = 1;
    for (const char *at = text.begin; at < text.end; at++) most_fields += *at == '(';
    LACE_TAKE(pool, header->fields, most_fields);
    LACE_TRY(expect(&text, "{"));
    while (another(&text, "}")) {
        lace_span key;
        LACE_TRY(read_quoted(&text, &key));
        LACE_TRY(expect(&text, ":"));
        if (lace_span_is(key, "descr")) {
            LACE_TRY(read_fields(&text, header));
        } else if (lace_span_is(key, "shape")) {
            LACE_TRY(read_shape(&text, array->shape, &array->rank));
            header->has_shape = true;
        } else if (lace_span_is(key, "fortran_order")) {
            header->fortran_order = lace_span_take(&text, "True");
            if (!header->fortran_order) LACE_TRY(expect(&text, "False"));
        } else {
            return damaged(key);
        }
    }
    if (!header->has_shape) return LACE_FAIL(LACE_ERROR_DATA, "the NPY header gives no shape");
    if (header->field_count == 0)
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED,
                         "the array holds no integers, booleans or floats of up to 64 bits");
    return LACE_OK;
}

/* How many items lie before the first row's item number `item`, counted in C order. */
static int64_t items_before(const lace_npy_array *array, bool fortran_order, int64_t item) {
    if (!fortran_order) return item;
    int64_t place = 0;
    for (int32_t axis = array->rank - 1; axis > 0; axis--) {
        place = place * array->shape[axis] + item % array->shape[axis];
        item /= array->shape[axis];
    }
    return place * array->rows;
}

static lace_status list_columns(const npy_header *header, const char *data, int64_t row_items,
                                lace_pool *pool, lace_npy_array *array) {
    int64_t count = 0;
    for (int32_t f = 0; f < header->field_count; f++) count += header->fields[f].count;
    if (count == 0) return LACE_OK;
    if (!lace_multiply(count, row_items, &count) || count > LACE_NPY_MAX_COLUMNS)
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED, "the array has more than %d values in a row",
                         LACE_NPY_MAX_COLUMNS);
    /* Rows would have to be in the file, so only without any is their length unchecked. */
    if (array->rows == 0 && count > MOST_EMPTY_COLUMNS)
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED, "the array has no rows");
    lace_column *columns;
    lace_span *names;
    LACE_TAKE(pool, columns, count);
    LACE_TAKE(pool, names, count);
    const int64_t stride = header->item_bytes * (header->fortran_order ? 1 : row_items);
    for (int64_t item = 0; item < row_items; item++) {
        const int64_t start = items_before(array, header->fortran_order, item) * header->item_bytes;
        for (int32_t f = 0; f < header->field_count; f++) {
            const item_field *field = &header->fields[f];
            for (int64_t i = 0; i < field->count; i++) {
                const int64_t offset = start + field->offset + i * field->type.bytes;
                names[array->column_count] = field->name;
                columns[array->column_count++] =
                    (lace_column){array->rows ? data + offset : data, stride, field->type};
            }
        }
    }
    array->columns = columns;
    array->names = header->structured ? names : NULL;
    return LACE_OK;
}

bool lace_npy_recognise(lace_span start) {
    return start.end - start.begin >= SIGNATURE_BYTES &&
           memcmp(start.begin, signature, SIGNATURE_BYTES) == 0;
}

static lace_status find_header(lace_span contents, lace_span *text) {
    if (!lace_npy_recognise(contents))
        return LACE_FAIL(LACE_ERROR_DATA, "not an NPY array: it lacks NumPy's signature");
    const int64_t size = contents.end - contents.begin;
    const int length_bytes = size > SIGNATURE_BYTES && contents.begin[SIGNATURE_BYTES] > 1 ? 4 : 2;
    const int64_t start = LENGTH_AT + length_bytes;
    const int64_t length =
        size < start ? 0 : (int64_t)lace_read_unsigned(contents.begin + LENGTH_AT, length_bytes);
    if (start + length > size) return LACE_FAIL(LACE_ERROR_DATA, "the NPY header is cut short");
    *text = (lace_span){contents.begin + start, contents.begin + start + length};
    return LACE_OK;
}

lace_status lace_npy_parse(lace_span contents, lace_pool *pool, lace_npy_array *array) {
    *array = (lace_npy_array){0};
    lace_span text;
    npy_header header = {0};
    LACE_TRY(find_header(contents, &text));
    LACE_TRY(read_header(text, pool, &header, array));
    array->rows = array->rank > 0 ? array->shape[0] : 1;

    int64_t row_items, bytes;
    LACE_TRY(product_of(array->shape + 1, array->rank - 1, &row_items));
    if (!lace_multiply(row_items, header.item_bytes, &bytes) ||
        !lace_multiply(array->rows, bytes, &bytes))
        return too_large();
    if (bytes > contents.end - text.end)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "the NPY header promises %lld bytes of values, but only %lld follow",
                         (long long)bytes, (long long)(contents.end - text.end));
    return list_columns(&header, text.end, row_items, pool, array);
}
