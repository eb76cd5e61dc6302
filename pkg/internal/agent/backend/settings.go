package backend

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// The kinds of provider.
const (
	KindAnthropic        = "anthropic"
	KindOpenAI           = "openai"
	KindOpenAICompatible = "openai-compatible"
	KindClaudeCode       = "claude-code"
	KindCodex            = "codex"
	KindCommand          = "command"
	// KindDry is that of the built-in dry/run. The settings cannot name it.
	KindDry = "dry"
)

var (
	providerName = regexp.MustCompile(`^[^/\s]+$`)
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

// Provider is a [providers.NAME] table of the settings file.
type Provider struct {
	Name      string `toml:"-"`
	Kind      string `toml:"kind"`
	BaseURL   string `toml:"base_url"`
	APIKeyEnv string `toml:"api_key_env"`
	// Command is the program and its first arguments. The two CLIs have a default.
	Command []string `toml:"command"`
	// PassEnv names the variables that the program gets.
	PassEnv []string `toml:"pass_env"`
}

// Validate says what is wrong with the table. The caller adds its name.
func (p Provider) Validate() error {
	if !providerName.MatchString(p.Name) || p.Name == KindDry {
		return errors.New(`a provider's name has no slash or space, and is not "dry"`)
	}
	switch p.Kind {
	case KindAnthropic, KindOpenAI, KindOpenAICompatible:
		return p.validateAPI()
	case KindClaudeCode, KindCodex, KindCommand:
		return p.validateProgram()
	}
	return fmt.Errorf("kind is %q: use anthropic, openai, openai-compatible, claude-code, codex or command", p.Kind)
}

func (p Provider) validateAPI() error {
	switch {
	case len(p.Command) > 0 || len(p.PassEnv) > 0:
		return fmt.Errorf("kind %q runs no program: remove command and pass_env", p.Kind)
	case p.Kind == KindOpenAICompatible && p.BaseURL == "":
		return errors.New(`base_url is missing: give the server's address, such as "http://127.0.0.1:11434/v1"`)
	}
	return errors.Join(checkURL("base_url", p.BaseURL), checkVariable("api_key_env", p.APIKeyEnv))
}

func (p Provider) validateProgram() error {
	switch {
	case p.APIKeyEnv != "":
		return fmt.Errorf("kind %q gets a key only through pass_env: remove api_key_env", p.Kind)
	case p.Kind == KindCommand && p.BaseURL != "":
		return errors.New(`kind "command" has no base_url: remove it`)
	case p.Kind == KindCommand && len(p.Command) == 0:
		return errors.New(`command is missing: give the program and its arguments, such as ["/path/to/program", "arg"]`)
	}
	return errors.Join(checkURL("base_url", p.BaseURL), checkProgram(p.Command, p.PassEnv))
}

// MCPServer is an [mcp.NAME] table of the settings file: a program that speaks
// on its standard streams, or the address of a streamable HTTP server.
type MCPServer struct {
	Command []string `toml:"command"`
	// PassEnv names the variables that the program gets.
	PassEnv []string `toml:"pass_env"`
	URL     string   `toml:"url"`
	// TokenEnv names the variable whose value goes to URL as a Bearer token.
	TokenEnv string `toml:"token_env"`
}

// Validate says what is wrong with the table. The caller adds its name.
func (s MCPServer) Validate() error {
	switch {
	case (len(s.Command) == 0) == (s.URL == ""):
		return errors.New("give either command or url")
	case s.URL != "" && len(s.PassEnv) > 0:
		return errors.New("pass_env goes with command: for a url, use token_env")
	case s.URL == "" && s.TokenEnv != "":
		return errors.New("token_env goes with url: for a command, use pass_env")
	}
	return errors.Join(checkURL("url", s.URL), checkVariable("token_env", s.TokenEnv), checkProgram(s.Command, s.PassEnv))
}

func checkProgram(command, passEnv []string) error {
	if len(command) > 0 && strings.TrimSpace(command[0]) == "" {
		return errors.New("command starts with an empty name")
	}
	if slices.ContainsFunc(passEnv, func(name string) bool { return !variableName.MatchString(name) }) {
		return errors.New("pass_env lists the names of variables, not their values")
	}
	return nil
}

// checkVariable and checkURL do not repeat the value: it may be a misplaced secret.
func checkVariable(key, name string) error {
	if name != "" && !variableName.MatchString(name) {
		return fmt.Errorf("%s is the name of a variable, not its value", key)
	}
	return nil
}

func checkURL(key, address string) error {
	if address == "" {
		return nil
	}
	if u, err := url.Parse(address); err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return fmt.Errorf("%s is not an address that starts with http:// or https://", key)
	}
	return nil
}
