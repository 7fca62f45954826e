#include "formats/containers/xml.h"

#include <expat.h>
#include <math.h>
#include <string.h>

enum { MAX_ELEMENTS = 1 << 23, CHUNK_BYTES = 1 << 20 };

typedef struct tree_builder {
    XML_Parser parser;
    lace_xml *root, *open;
    int64_t elements;
    lace_status status;
} tree_builder;

static void stop_on_failure(tree_builder *builder, lace_status status) {
    if (status == LACE_OK) return;
    builder->status = status;
    XML_StopParser(builder->parser, XML_FALSE);
}

static lace_status open_element(tree_builder *builder, const char *name, const char **attributes) {
    if (++builder->elements > MAX_ELEMENTS)
        return LACE_FAIL(LACE_ERROR_DATA, "more than %d XML elements", MAX_ELEMENTS);
    lace_xml *element;
    LACE_NEW(element, 1);
    lace_xml *parent = builder->open;
    if (parent) {
        *(parent->last_child ? &parent->last_child->next : &parent->first_child) = element;
        parent->last_child = element;
    } else {
        builder->root = element;
    }
    builder->open = element;
    element->parent = parent;
    element->line = (int64_t)XML_GetCurrentLineNumber(builder->parser);
    lace_buffer_append(&element->tag, name, strlen(name) + 1);
    for (; *attributes; attributes++)
        lace_buffer_append(&element->tag, *attributes, strlen(*attributes) + 1);
    element->name = element->tag.data;
    return element->tag.status;
}

static void on_start(void *context, const char *name, const char **attributes) {
    tree_builder *builder = context;
    if (builder->status == LACE_OK)
        stop_on_failure(builder, open_element(builder, name, attributes));
}

static void on_end(void *context, const char *name) {
    (void)name;
    tree_builder *builder = context;
    if (builder->status == LACE_OK) builder->open = builder->open->parent;
}

static void on_text(void *context, const char *text, int length) {
    tree_builder *builder = context;
    if (builder->status != LACE_OK) return;
    lace_buffer_append(&builder->open->text, text, (size_t)length);
    stop_on_failure(builder, builder->open->text.status);
}

static void on_doctype(void *context, const char *name, const char *system, const char *public_id,
                       int has_declarations) {
    (void)name, (void)system, (void)public_id;
    if (has_declarations)
        stop_on_failure(context, LACE_FAIL(LACE_ERROR_DATA, "declarations in a DOCTYPE, such as "
                                                            "entities, are not supported"));
}

static lace_status feed(tree_builder *builder, lace_span text) {
    do {
        const int count = (int)LACE_MIN(text.end - text.begin, CHUNK_BYTES);
        const bool last = text.begin + count == text.end;
        if (XML_Parse(builder->parser, text.begin, count, last) != XML_STATUS_OK) break;
        if (last) return LACE_OK;
        text.begin += count;
    } while (true);
    if (builder->status != LACE_OK) return builder->status;
    const enum XML_Error error = XML_GetErrorCode(builder->parser);
    const long long line = (long long)XML_GetCurrentLineNumber(builder->parser);
    if (builder->open && (error == XML_ERROR_NO_ELEMENTS || error == XML_ERROR_UNCLOSED_TOKEN))
        return LACE_FAIL(LACE_ERROR_DATA, "line %lld: the file is truncated: it ends inside <%s>",
                         line, builder->open->name);
    return LACE_FAIL(error == XML_ERROR_NO_MEMORY ? LACE_ERROR_MEMORY : LACE_ERROR_DATA,
                     "line %lld: bad XML: %s", line, XML_ErrorString(error));
}

lace_status lace_xml_parse(lace_span text, lace_xml **root) {
    tree_builder builder = {.parser = XML_ParserCreate(NULL)};
    if (!builder.parser) return LACE_FAIL(LACE_ERROR_MEMORY, "out of memory for an XML parser");
    XML_SetUserData(builder.parser, &builder);
    XML_SetElementHandler(builder.parser, on_start, on_end);
    XML_SetCharacterDataHandler(builder.parser, on_text);
    XML_SetStartDoctypeDeclHandler(builder.parser, on_doctype);
    const lace_status status = feed(&builder, text);
    XML_ParserFree(builder.parser);
    if (status != LACE_OK) lace_xml_free(builder.root);
    *root = status == LACE_OK ? builder.root : NULL;
    return status;
}

void lace_xml_free(lace_xml *root) {
    /* Children are spliced in ahead of the siblings, so depth costs no stack. */
    while (root) {
        if (root->last_child) root->last_child->next = root->next;
        lace_xml *next = root->first_child ? root->first_child : root->next;
        lace_buffer_free(&root->tag);
        lace_buffer_free(&root->text);
        lace_free(root);
        root = next;
    }
}

static const lace_xml *first_named(const lace_xml *element, const char *name) {
    while (element && name && strcmp(element->name, name) != 0) element = element->next;
    return element;
}

const lace_xml *lace_xml_child(const lace_xml *element, const char *name) {
    return element ? first_named(element->first_child, name) : NULL;
}

const lace_xml *lace_xml_next(const lace_xml *element, const char *name) {
    return element ? first_named(element->next, name) : NULL;
}

const lace_xml *lace_xml_last_child(const lace_xml *element, const char *name) {
    const lace_xml *last = NULL;
    for (const lace_xml *at = lace_xml_child(element, name); at; at = lace_xml_next(at, name))
        last = at;
    return last;
}

int64_t lace_xml_count(const lace_xml *element, const char *name) {
    int64_t count = 0;
    for (const lace_xml *at = lace_xml_child(element, name); at; at = lace_xml_next(at, name))
        count++;
    return count;
}

static const char *after(const char *text) { return text + strlen(text) + 1; }

const char *lace_xml_attribute(const lace_xml *element, const char *name) {
    if (!element) return NULL;
    const char *end = element->tag.data + element->tag.size;
    for (const char *key = after(element->name); key < end; key = after(after(key)))
        if (strcmp(key, name) == 0) return after(key);
    return NULL;
}

lace_span lace_xml_text(const lace_xml *element) { return lace_buffer_span(&element->text); }

lace_status lace_xml_need_child(const lace_xml *element, const char *name, const lace_xml **child) {
    *child = lace_xml_child(element, name);
    if (*child) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA, "line %lld: <%s> holds no <%s>", (long long)element->line,
                     element->name, name);
}

lace_status lace_xml_need_text(const lace_xml *element, const char *name, const char **value) {
    *value = lace_xml_attribute(element, name);
    if (*value) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA, "line %lld: <%s> lacks the attribute %s",
                     (long long)element->line, element->name, name);
}

lace_status lace_xml_need_real(const lace_xml *element, const char *name, double *value) {
    const char *text;
    LACE_TRY(lace_xml_need_text(element, name, &text));
    if (lace_span_double(lace_span_trim(lace_span_of(text)), value) && isfinite(*value))
        return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA, "line %lld: <%s> has %s=\"%.60s\", not a finite number",
                     (long long)element->line, element->name, name, text);
}

lace_status lace_xml_need_count(const lace_xml *element, const char *name, int32_t *value) {
    const char *text;
    int64_t number;
    LACE_TRY(lace_xml_need_text(element, name, &text));
    if (!lace_span_integer(lace_span_trim(lace_span_of(text)), &number) || number < 0 ||
        number > INT32_MAX)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "line %lld: <%s> has %s=\"%.60s\", not a whole number from 0 to %d",
                         (long long)element->line, element->name, name, text, INT32_MAX);
    *value = (int32_t)number;
    return LACE_OK;
}

void lace_xml_write_attribute(lace_buffer *out, const char *name, const char *value) {
    lace_buffer_print(out, " %s=\"", name);
    for (; *value; value++) {
        switch (*value) {
        case '&': lace_buffer_print(out, "&amp;"); break;
        case '<': lace_buffer_print(out, "&lt;"); break;
        case '>': lace_buffer_print(out, "&gt;"); break;
        case '"': lace_buffer_print(out, "&quot;"); break;
        /* XML has no way to write most control characters, and reads the rest as spaces. */
        default: lace_buffer_append(out, (unsigned char)*value < ' ' ? " " : value, 1);
        }
    }
    lace_buffer_print(out, "\"");
}
