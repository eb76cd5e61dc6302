version: "2"

run:
  build-tags: [integration, bench]
  timeout: 20m

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    misspell:
      ignore-rules: [cancelled, tiem] # "tiem" is the typo that templates must refuse
    depguard:
      # Imports point down the list in docs/architecture.md. Tests may reach up.
      rules:
        vocabulary:
          files: ["**/pkg/heartbeat/**", "!$test"]
          list-mode: strict
          allow: [$gostd]
        leaves:
          files: ["**/internal/{text,secret,proc,cadence,live}/**", "**/pkg/client/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/systole/systole/pkg/heartbeat
            - github.com/systole/systole/pkg/internal/text
          deny:
            - { pkg: github.com/systole/systole/, desc: a leaf imports only the vocabulary }
        store:
          files: ["**/internal/store/*", "!$test"]
          list-mode: lax
          allow:
            - github.com/systole/systole/migrations
            - github.com/systole/systole/pkg/heartbeat
            - github.com/systole/systole/pkg/internal/text
            - github.com/systole/systole/pkg/internal/live
          deny:
            - { pkg: github.com/systole/systole/, desc: the store knows no rules }
        rules:
          files: ["**/internal/{prompt,gate,budget,incident,pulse}/**", "!$test"]
          list-mode: lax
          deny:
            - { pkg: github.com/systole/systole/pkg/internal/agent, desc: imports point down }
            - { pkg: github.com/systole/systole/pkg/internal/probe, desc: imports point down }
            - { pkg: github.com/systole/systole/pkg/internal/delivery, desc: imports point down }
            - { pkg: github.com/systole/systole/pkg/internal/health, desc: imports point down }
        below-the-runner:
          files: ["**/internal/{prompt,gate,budget,incident,pulse,agent,probe,delivery,health}/**", "!$test"]
          list-mode: lax
          deny:
            - { pkg: github.com/systole/systole/pkg/internal/runner, desc: imports point down }
        below-the-scheduler:
          files: ["**/internal/{prompt,gate,budget,incident,pulse,agent,probe,delivery,health,runner}/**", "!$test"]
          list-mode: lax
          deny:
            - { pkg: github.com/systole/systole/pkg/internal/scheduler, desc: imports point down }
            - { pkg: github.com/systole/systole/pkg/internal/cluster, desc: imports point down }
        below-the-service:
          files: ["**/internal/{prompt,gate,budget,incident,pulse,agent,probe,delivery,health,runner,scheduler,cluster}/**", "!$test"]
          list-mode: lax
          deny:
            - { pkg: github.com/systole/systole/pkg/internal/service, desc: imports point down }
            - { pkg: github.com/labstack/echo, desc: only api and ui speak HTTP }

  exclusions:
    presets: [std-error-handling]
    rules:
      # A test reads better when it names its workspace, even if all name the same.
      - { path: _test\.go, linters: [unparam], text: always receives }

issues:
  max-same-issues: 0

formatters:
  enable: [gofmt]
