# The benchmarks need only this part, which has no text in it.
conversation_dep = declare_dependency(
  link_with: static_library('conversation', 'conversation.cpp', dependencies: [examples_dep, fmt_dep, json_dep]),
  dependencies: [examples_dep, fmt_dep, json_dep],
)

pcre2_dep = dependency('libpcre2-8', required: false, include_type: 'system')
utf8proc_dep = dependency('libutf8proc', required: false, include_type: 'system')
has_text_libraries = pcre2_dep.found() and utf8proc_dep.found()
summary('Text generation example', has_text_libraries ? 'yes' : 'no: it needs PCRE2 and utf8proc')
if has_text_libraries
  generate_lib = static_library(
    'generate',
    files(
      'added_tokens.cpp',
      'answer.cpp',
      'chat_form.cpp',
      'pattern.cpp',
      'sampler.cpp',
      'tokenizer.cpp',
      'unicode.cpp',
      'vocabulary.cpp',
      'words.cpp',
    ),
    dependencies: [conversation_dep, pcre2_dep, utf8proc_dep],
    # Most of its compile time goes to the JSON library, which joined files share.
    override_options: ['optimization=1', 'unity=on', 'unity_size=16'],
  )
  generate_dep = declare_dependency(link_with: generate_lib, dependencies: conversation_dep)
  generate = executable('generate', 'main.cpp', dependencies: [generate_dep, cli_dep], override_options: ['optimization=0'])
endif
