/* The built-in networks. recipes/recipes.cmake generates the table. */
#ifndef LACE_COMMANDS_RECIPES_H
#define LACE_COMMANDS_RECIPES_H

typedef struct lace_recipe {
    const char *name, *json;
} lace_recipe;

/* In order of name, ending with an entry whose name is NULL. */
extern const lace_recipe lace_recipes[];

#endif
