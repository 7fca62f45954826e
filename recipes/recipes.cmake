# Compiles each recipes/NAME.json into the library, as the table that src/commands/recipes.h declares.
file(GLOB recipe_files CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${recipe_files})

set(recipe_entries "")
foreach(recipe_file ${recipe_files})
  get_filename_component(recipe_name ${recipe_file} NAME_WLE)
  file(READ ${recipe_file} recipe_bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" recipe_text "${recipe_bytes}")
  string(APPEND recipe_entries "    {\"${recipe_name}\", \"${recipe_text}\"},\n")
endforeach()

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/recipes.c @ONLY CONTENT [[
#include "commands/recipes.h"

const lace_recipe lace_recipes[] = {
@recipe_entries@    {0}};
]])
target_sources(lacenet_static PRIVATE ${PROJECT_BINARY_DIR}/recipes.c)
