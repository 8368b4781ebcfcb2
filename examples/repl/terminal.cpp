#include "terminal.h"

#include <histedit.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <clocale>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "completion.h"
#include "errors.h"
#include "session.h"

namespace kiln::repl {
namespace {

constexpr int history_size = 1000;
constexpr int paste_gap_milliseconds = 50;

/// Makes the folders on the way. Empty if there is no home.
std::string history_path() {
  const char* state = std::getenv("XDG_STATE_HOME");
  const char* home = std::getenv("HOME");
  std::string path;
  if (state != nullptr && state[0] == '/') {
    path = std::string(state) + "/kiln/repl_history";
  } else if (home != nullptr && home[0] == '/') {
    path = std::string(home) + "/.local/state/kiln/repl_history";
  }
  for (auto slash = path.find('/', 1); slash != std::string::npos; slash = path.find('/', slash + 1)) {
    mkdir(path.substr(0, slash).c_str(), S_IRWXU);
  }
  return path;
}

/// Pasted text arrives all at once, or nearly so over a network.
bool is_input_waiting(int milliseconds) {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN, .revents = 0};
  return poll(&input, 1, milliseconds) > 0;
}

/// Blanks, perhaps around a pasted prompt.
bool is_indentation(std::string_view text) {
  return text.find_first_not_of(" \t.>") == std::string_view::npos;
}

class LineEditor {
 public:
  explicit LineEditor(Session& session)
      : session_(session),
        history_path_(history_path()),
        history_(history_init(), history_end),
        editor_(el_init("kiln-repl", stdin, stdout, stderr), el_end) {
    if (!history_ || !editor_) throw std::bad_alloc();
    history(history_.get(), &event_, H_SETSIZE, history_size);
    history(history_.get(), &event_, H_SETUNIQUE, 1);
    history(history_.get(), &event_, H_LOAD, history_path_.c_str());
    EditLine* editor = editor_.get();
    el_set(editor, EL_CLIENTDATA, this);
    el_set(editor, EL_EDITOR, "emacs");
    // libedit then restores the terminal around Ctrl-Z and a kill, and follows its size.
    el_set(editor, EL_SIGNAL, 1);
    el_set(editor, EL_PROMPT, prompt);
    el_set(editor, EL_HIST, history, history_.get());
    el_set(editor, EL_ADDFN, "kiln-complete", "Indent, or complete a name", tab);
    el_set(editor, EL_BIND, "^I", "kiln-complete", nullptr);
    el_set(editor, EL_BIND, "^R", "em-inc-search-prev", nullptr);
    el_set(editor, EL_BIND, "^W", "ed-delete-prev-word", nullptr);
    el_set(editor, EL_BIND, "\033[3~", "ed-delete-next-char", nullptr);
    el_source(editor, nullptr);
  }

  /// Null at the end of input, and after Ctrl-C.
  const char* read() {
    int count = 0;
    const char* line = el_gets(editor_.get(), &count);
    if (line == nullptr || count <= 0) return nullptr;
    const std::string text = line;
    if (text.find_first_not_of(" \t\n") != std::string::npos) {
      history(history_.get(), &event_, H_ENTER, text.substr(0, text.find('\n')).c_str());
      // After each line, so that a killed session keeps its history. It is no error if that fails.
      history(history_.get(), &event_, H_SAVE, history_path_.c_str());
    }
    return line;
  }

 private:
  static LineEditor& of(EditLine* editor) {
    void* self = nullptr;
    el_get(editor, EL_CLIENTDATA, &self);
    return *static_cast<LineEditor*>(self);
  }

  static const char* prompt(EditLine* editor) {
    return of(editor).session_.is_continuing() ? "... " : ">>> ";
  }

  /// Indents, or inserts what all candidates share, or else lists them.
  static unsigned char tab(EditLine* editor, int /*key*/) {
    const LineInfo* line = el_line(editor);
    const std::string_view before(line->buffer, line->cursor);
    if (is_indentation(before)) {
      el_insertstr(editor, "    ");
      return CC_REFRESH;
    }
    const auto [typed, candidates] = complete(of(editor).session_.interpreter(), before);
    if (candidates.empty()) return CC_REFRESH_BEEP;
    const std::string& first = candidates.front();
    const std::string& last = candidates.back();
    const std::string shared(first.begin(),
                             std::mismatch(first.begin(), first.end(), last.begin(), last.end()).first);
    if (shared.size() > typed) el_insertstr(editor, shared.c_str() + typed);
    if (shared.size() > typed || candidates.size() == 1) return CC_REFRESH;

    int width = 80;
    el_get(editor, EL_GETTC, "co", &width, nullptr);
    std::fputs(in_columns(candidates, width).c_str(), stdout);
    return CC_REDISPLAY;
  }

  static std::string in_columns(const std::vector<std::string>& names, std::size_t width) {
    std::size_t column = 0;
    for (const std::string& name : names) column = std::max(column, name.size() + 2);
    const std::size_t per_line = std::max<std::size_t>(width / column, 1);
    std::string text;
    for (std::size_t i = 0; i < names.size(); ++i) {
      text += i % per_line == 0 ? "\n" : std::string(column - names[i - 1].size(), ' ');
      text += names[i];
    }
    return text + "\n";
  }

  Session& session_;
  std::string history_path_;
  HistEvent event_{};
  std::unique_ptr<History, void (*)(History*)> history_;
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor_;
};

void catch_interrupts() {
  struct sigaction action {};
  action.sa_handler = [](int /*signal*/) { request_interrupt(); };
  // Without SA_RESTART, so that Ctrl-C ends the wait for a key.
  sigaction(SIGINT, &action, nullptr);
}

}  // namespace

void run_terminal() {
  // Only for editing UTF-8. Numbers keep the C locale.
  std::setlocale(LC_CTYPE, "");
  catch_interrupts();
  Session session(Session::Mode::terminal, "");
  LineEditor editor(session);
  write_diagnostics("Type Python as for PyTorch. :help lists the commands; Ctrl-D leaves.\n");
  while (!session.is_over()) {
    const char* line = editor.read();
    // The line may be empty once its prompt is gone, and then it ends a block unless a paste goes on.
    const bool is_pasted = line != nullptr && session.is_continuing() &&
                           std::string_view(line).find_first_not_of(" .>\n") == std::string_view::npos &&
                           is_input_waiting(paste_gap_milliseconds);
    if (take_interrupt()) {
      session.drop_pending();
      write_output("^C\n");
    } else if (line == nullptr) {
      write_output("\n");
      return session.finish();
    } else {
      session.feed(line, is_pasted);
      // A Ctrl-C during the line's last kernel came too late to stop it.
      take_interrupt();
    }
  }
}

}  // namespace kiln::repl
