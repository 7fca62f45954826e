/* XML documents as trees of elements. */
#ifndef LACE_FORMATS_CONTAINERS_XML_H
#define LACE_FORMATS_CONTAINERS_XML_H

#include "base/buffer.h"
#include "base/text.h"

typedef struct lace_xml {
    const char *name;
    int64_t line;
    lace_buffer tag; /* the name, then each attribute's name and value, all ending in zero */
    lace_buffer text;
    struct lace_xml *parent, *first_child, *last_child, *next;
} lace_xml;

/* A failure gives the line. Entity declarations are refused. */
lace_status lace_xml_parse(lace_span text, lace_xml **root);
void lace_xml_free(lace_xml *root);

/* These give NULL for what is absent, and take NULL for `element`. A NULL `name` matches any. */
const lace_xml *lace_xml_child(const lace_xml *element, const char *name);
const lace_xml *lace_xml_next(const lace_xml *element, const char *name);
const lace_xml *lace_xml_last_child(const lace_xml *element, const char *name);
const char *lace_xml_attribute(const lace_xml *element, const char *name);

lace_span lace_xml_text(const lace_xml *element);
int64_t lace_xml_count(const lace_xml *element, const char *name);

/* These fail, giving the line, unless the child or attribute is there and as asked. */
lace_status lace_xml_need_child(const lace_xml *element, const char *name, const lace_xml **child);
lace_status lace_xml_need_text(const lace_xml *element, const char *name, const char **value);
lace_status lace_xml_need_real(const lace_xml *element, const char *name, double *value);
lace_status lace_xml_need_count(const lace_xml *element, const char *name, int32_t *value);

/* Appends ` name="value"`, escaped. */
void lace_xml_write_attribute(lace_buffer *out, const char *name, const char *value);

#endif
