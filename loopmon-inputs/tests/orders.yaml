openapi: 3.0.3
servers: [{url: 'http://elsewhere.invalid'}]
paths:
  /orders/{id}:
    parameters:
      - {name: id, in: path, schema: {type: integer, format: int32}}
    put:
      parameters:
        - name: rate
          in: query
          schema: {type: number, minimum: 0, exclusiveMinimum: true}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Order' # body
      responses:
        200: {description: The order}
components:
  schemas:
    Order:
      required: [count, code]
      properties:
        count:
          type: integer
          minimum: 1
          maximum: 100
          exclusiveMaximum: true
        day: {anyOf: [{type: string, format: date}, {type: 'null'}]}
        code: {type: string, pattern: '^[A-Z]{2}\d+$'}
        parts: {type: array, items: {$ref: '#/components/schemas/Order'}}
